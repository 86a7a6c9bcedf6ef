"""The cache-aided paper's tabular learners, with states and rewards that let them learn.

A learner plays the groups of a `Problem` in order, as successive slots. Actions are 0 for local and
1 for offload, and a user with no task does not act. `paper_learners` has the forms as printed.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from edgefed.access.problem import DEADLINE_S, SERVER_S, Problem, Uplink
from edgefed.access.scoring import charge, sort_weakest_first
from edgefed.base.compiled import compiled

EXPLORATION = 0.1

SUCCESSES, FAILURES = range(2)
VALUE, VISITS = range(2)


class Learner(ABC):
    """Built from a sample of slots, which sets the shape of `table` and the edges of its states."""

    table: np.ndarray

    @abstractmethod
    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        """Decisions, [slot, user]. With `learn` off it changes nothing and plays its best guess."""


class Bla(Learner):
    """Bayesian learning automata: each user Thompson-samples two Beta arms for each state.

    The state is the number of misses and how many of them are larger than the user's own. An action
    succeeds if the slot would have cost more had that user alone done otherwise.
    """

    def __init__(self, sample: Problem) -> None:
        users = sample.shape[1]
        self.table = np.ones((users, users * users, 2, 2))  # [user, state, action, count]

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        assert slots.shape[1] == len(self.table)
        return _play_bla(slots.terms, slots.uplink, _rank_states(slots), self.table, rng, learn)


class EpsilonGreedy(Learner):
    """The comparator for BLA: the same agents, states and feedback, with running means."""

    def __init__(self, sample: Problem, step: float = 0.1) -> None:
        users, self.step = sample.shape[1], step
        self.table = np.zeros((users, users * users, 2))  # [user, state, action]

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        assert slots.shape[1] == len(self.table)
        states = _rank_states(slots)
        return _play_greedy(slots.terms, slots.uplink, states, self.table, rng, learn, self.step)


class Saq(Learner):
    """Single-agent Q-learning over whole decisions, with reward −energy and no discount.

    The state says of each user whether it has no task, a small one or a large one, so the table
    has 6^N entries. With `averaging`, an entry's step is 1 / visits until that falls to `step`.
    """

    def __init__(self, sample: Problem, step: float = 0.02, averaging: bool = True) -> None:
        users, self.step, self.averaging = sample.shape[1], step, averaging
        self.table = np.zeros((3**users, 2**users, 2))  # [state, action, value or visits]
        sizes = sample.terms[..., SERVER_S][sample.has_task]
        self.large_s = np.median(sizes) if sizes.size else 0.0

    def play(self, slots: Problem, rng: np.random.Generator, learn: bool = True) -> np.ndarray:
        assert 3 ** slots.shape[1] == len(self.table)
        sizes = slots.has_task * (1 + (slots.terms[..., SERVER_S] > self.large_s))
        states = sizes @ 3 ** np.arange(slots.shape[1])
        return _play_saq(
            slots.terms, slots.uplink, states, self.table, rng, learn, self.step, self.averaging
        )


@compiled
def pull_arms(arms: np.ndarray, rng: np.random.Generator, sampling: bool) -> bool:
    """Whether the offload arm beats the local arm: by a draw from each, or by their means."""
    local, offload = arms[0], arms[1]
    if sampling:
        local_draw = rng.beta(local[SUCCESSES], local[FAILURES])
        return rng.beta(offload[SUCCESSES], offload[FAILURES]) > local_draw
    return offload[SUCCESSES] / offload.sum() > local[SUCCESSES] / local.sum()


@compiled
def choose_together(
    actions: np.ndarray,
    group: np.ndarray,
    offload: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
) -> int:
    """Pick a whole decision from one state's [action, 2] entries, and write it to `offload`."""
    action = 0
    if learn and rng.random() < EXPLORATION:
        action = int(rng.random() * len(actions))
    else:
        best = -math.inf
        for other in range(len(actions)):
            # An untried action's value of zero is a reason to explore it, not to trust it.
            if actions[other, VALUE] > best and (learn or actions[other, VISITS] > 0):
                action, best = other, actions[other, VALUE]
    for user in range(len(group)):
        offload[user] = action >> user & 1 == 1 and group[user, DEADLINE_S] > 0
    return action


def _rank_states(slots: Problem) -> np.ndarray:  # [slot, user], −1 for a user with no task
    active = slots.has_task
    sizes = active * slots.terms[..., SERVER_S]
    larger = (sizes[:, None, :] > sizes[:, :, None]).sum(axis=2)
    others = active.sum(axis=1, keepdims=True) - 1
    return np.where(active, others * slots.shape[1] + larger, -1)


@compiled
def _savings(group: np.ndarray, link: Uplink, offload: np.ndarray) -> np.ndarray:  # [user]
    """How much more the slot would cost if one user alone did the opposite."""
    users = len(group)
    order, work, savings = np.empty(users, np.int64), np.empty((3, users)), np.zeros(users)
    sort_weakest_first(group, order)
    energy, _ = charge(group, order, link, offload, work)
    for user in range(users):
        if group[user, DEADLINE_S] > 0:
            offload[user] = not offload[user]
            savings[user] = charge(group, order, link, offload, work)[0] - energy
            offload[user] = not offload[user]
    return savings


@compiled
def _play_bla(
    terms: np.ndarray,
    link: Uplink,
    states: np.ndarray,
    table: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
) -> np.ndarray:
    offload = np.zeros(states.shape, np.bool_)
    for slot in range(len(terms)):
        for user, state in enumerate(states[slot]):
            offload[slot, user] = state >= 0 and pull_arms(table[user, state], rng, learn)
        if learn:
            savings = _savings(terms[slot], link, offload[slot])
            for user, state in enumerate(states[slot]):
                if state >= 0:
                    outcome = SUCCESSES if savings[user] > 0 else FAILURES
                    table[user, state, int(offload[slot, user]), outcome] += 1  # Eq. 29
    return offload


@compiled
def _play_greedy(
    terms: np.ndarray,
    link: Uplink,
    states: np.ndarray,
    table: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
    step: float,
) -> np.ndarray:
    offload = np.zeros(states.shape, np.bool_)
    for slot in range(len(terms)):
        for user, state in enumerate(states[slot]):
            if state >= 0 and learn and rng.random() < EXPLORATION:
                offload[slot, user] = rng.random() < 0.5
            elif state >= 0:
                offload[slot, user] = table[user, state, 1] > table[user, state, 0]
        if learn:
            savings = _savings(terms[slot], link, offload[slot])
            for user, state in enumerate(states[slot]):
                if state >= 0:
                    means, action = table[user, state], int(offload[slot, user])
                    means[action] += step * (savings[user] - means[action])
    return offload


@compiled
def _play_saq(
    terms: np.ndarray,
    link: Uplink,
    states: np.ndarray,
    table: np.ndarray,
    rng: np.random.Generator,
    learn: bool,
    step: float,
    averaging: bool,
) -> np.ndarray:
    slots, users, _ = terms.shape
    offload = np.zeros((slots, users), np.bool_)
    order, work = np.empty(users, np.int64), np.empty((3, users))
    for slot in range(slots):
        actions = table[states[slot]]
        entry = actions[choose_together(actions, terms[slot], offload[slot], rng, learn)]
        if learn:
            sort_weakest_first(terms[slot], order)
            energy, _ = charge(terms[slot], order, link, offload[slot], work)
            entry[VISITS] += 1
            rate = max(step, 1 / entry[VISITS]) if averaging else step
            entry[VALUE] += rate * (-energy - entry[VALUE])  # Eq. 21
    return offload
