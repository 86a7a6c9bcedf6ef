"""BLA and SAQ with the state and reward that the cache-aided paper prints.

Their state is past energy, which says nothing of the requests to be served, and their reward is the
fall in energy since the last slot. They are here to be measured beside those in `learners`.
"""

import numpy as np

from edgefed.access.cache_aided.learners import (
    FAILURES,
    SUCCESSES,
    VALUE,
    VISITS,
    Learner,
    choose_together,
    pull_arms,
)
from edgefed.access.problem import (
    DEADLINE_S,
    LOCAL_COST,
    SERVER_WEIGHT,
    UPLOAD_WEIGHT,
    Problem,
    Uplink,
)
from edgefed.access.scoring import SHARE, UPLOAD_S, charge, sort_weakest_first
from edgefed.base.compiled import compiled

# The paper gives no value for either of these.
ENERGY_BINS = 16  # a table needs the continuous state cut into bins
DISCOUNT = 0.9


class PaperBla(Learner):
    """Definition 2: a user's state is its last energy, and an action succeeds if that falls."""

    def __init__(self, sample: Problem) -> None:
        self.table = np.ones((sample.shape[1], ENERGY_BINS, 2, 2))  # [user, state, action, count]
        self.top_j = sample.terms[..., LOCAL_COST].max()

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        assert slots.shape[1] == len(self.table)
        return _play_bla(slots.terms, slots.uplink, self.table, rng, learn, self.top_j)


class ForgetfulBla(Learner):
    """Algorithm 2 as printed. Line 8.1 resets the counts before each draw: it never learns."""

    def __init__(self, sample: Problem) -> None:
        self.table = np.ones((2, 2))

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        local, offload = (
            rng.beta(arm[SUCCESSES], arm[FAILURES], slots.shape) for arm in self.table
        )
        return slots.has_task & (offload > local)


class PaperSaq(Learner):
    """Definition 1: the state is the last slot's total energy, and the reward is its fall."""

    def __init__(self, sample: Problem, step: float = 0.1) -> None:
        self.table = np.zeros((ENERGY_BINS, 2 ** sample.shape[1], 2))
        self.top_j, self.step = sample.terms[..., LOCAL_COST].sum(axis=1).max(), step

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        assert 2 ** slots.shape[1] == self.table.shape[1]
        return _play_saq(slots.terms, slots.uplink, self.table, rng, learn, self.top_j, self.step)


@compiled
def _state(energy_j: float, top_j: float) -> int:
    return int(energy_j / top_j * ENERGY_BINS) if energy_j < top_j else ENERGY_BINS - 1


@compiled
def _play_bla(
    terms: np.ndarray,
    link: Uplink,
    table: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
    top_j: float,
) -> np.ndarray:
    slots, users, _ = terms.shape
    decisions, last_j = np.zeros((slots, users), np.bool_), np.zeros(users)
    order, work = np.empty(users, np.int64), np.empty((3, users))
    for slot in range(slots):
        group, offload = terms[slot], decisions[slot]
        for user in range(users):
            arms = table[user, _state(last_j[user], top_j)]
            offload[user] = group[user, DEADLINE_S] > 0 and pull_arms(arms, rng, learn)
        sort_weakest_first(group, order)
        _, failed = charge(group, order, link, offload, work)
        for user in range(users):
            energy_j = group[user, UPLOAD_WEIGHT] * work[UPLOAD_S, user]
            if offload[user] and not failed:
                energy_j += group[user, SERVER_WEIGHT] / work[SHARE, user]
            else:
                energy_j += group[user, LOCAL_COST]
            if learn and group[user, DEADLINE_S] > 0:
                arm = table[user, _state(last_j[user], top_j), int(offload[user])]
                arm[SUCCESSES if energy_j < last_j[user] else FAILURES] += 1
            last_j[user] = energy_j
    return decisions


@compiled
def _play_saq(
    terms: np.ndarray,
    link: Uplink,
    table: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
    top_j: float,
    step: float,
) -> np.ndarray:
    slots, users, _ = terms.shape
    offload, last_j = np.zeros((slots, users), np.bool_), 0.0
    order, work = np.empty(users, np.int64), np.empty((3, users))
    for slot in range(slots):
        actions = table[_state(last_j, top_j)]
        entry = actions[choose_together(actions, terms[slot], offload[slot], rng, learn)]
        sort_weakest_first(terms[slot], order)
        energy_j, _ = charge(terms[slot], order, link, offload[slot], work)
        if learn:
            future = table[_state(energy_j, top_j), :, VALUE].max()
            entry[VISITS] += 1
            entry[VALUE] += step * (last_j - energy_j + DISCOUNT * future - entry[VALUE])  # Eq. 21
        last_j = energy_j
    return offload
