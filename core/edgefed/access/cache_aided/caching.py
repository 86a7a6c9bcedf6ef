"""The model of "Cache-Aided NOMA Mobile Edge Computing: A Reinforcement Learning Approach", here
called the cache-aided paper.

No action affects a later slot, so a whole run is one `Problem` with a group for each slot.
"""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from edgefed.access.problem import Problem, uplink
from edgefed.base.settings import Settings
from edgefed.scenario.access import NonNegative, Positive

INPUT_KB = (300.0, 800.0)
WALK_STEP = 0.01
NEAREST_M = 10.0
LOSS_AT_1_KM_DB, LOSS_PER_DECADE_DB = 128.1, 37.6  # the usual path loss of a macro cell


class CachingConstants(Settings):
    bandwidth_hz: Positive = 2e7
    noise_w: Positive = 10**-12.5
    tx_power_w: Positive = 0.1
    server_hz: Positive = 1e10
    local_hz: Positive = 1e9
    local_power_w: NonNegative = 0.5
    server_power_w: NonNegative = 1.0
    deadline_s: Positive = 2.0
    cache_slots: NonNegativeInt = 2
    access: Literal["noma", "oma"] = "noma"


class Cell(NamedTuple):
    """Everything in a run that no decision changes."""

    input_bits: np.ndarray  # [task]
    cycles: np.ndarray  # [task]
    forecast: np.ndarray  # [slot, task], popularity as predicted from earlier slots
    requests: np.ndarray  # [slot, user], a task's index
    power_gain: np.ndarray  # [slot, user]


def popularity_walk(rng: np.random.Generator, slots: int, tasks: int) -> np.ndarray:  # [slot, task]
    """Weights that take Gaussian steps and reflect off 0 and 1, normalised in each slot."""
    free = rng.random(tasks) + rng.normal(0, WALK_STEP, (slots, tasks)).cumsum(axis=0)
    weights = np.abs((free + 1) % 2 - 1)
    return weights / weights.sum(axis=1, keepdims=True)


def mean_power_gain(rng: np.random.Generator, shape: tuple[int, ...], side_m: float) -> np.ndarray:
    """The path gain of users placed at random in a square around the receiver."""
    distance_m = np.hypot(*rng.uniform(-side_m / 2, side_m / 2, (2, *shape)))
    distance_km = np.maximum(distance_m, NEAREST_M) / 1000
    loss_db = LOSS_AT_1_KM_DB + LOSS_PER_DECADE_DB * np.log10(distance_km)
    return 10 ** (-loss_db / 10)


def draw_cell(
    seed: int,
    slots: int,
    users: int = 4,
    tasks: int = 10,
    input_kb: tuple[float, float] = INPUT_KB,
) -> Cell:
    """Section V's setting, with the last slot's popularity as the forecast."""
    rng = np.random.default_rng(seed)
    input_bits = 8000 * rng.uniform(*input_kb, tasks)
    cycles = input_bits * rng.uniform(1000, 1500, tasks)
    power_gain = mean_power_gain(rng, (users,), side_m=300) * rng.exponential(size=(slots, users))
    popularity = popularity_walk(rng, slots + 1, tasks)
    thresholds = popularity[1:, None, :-1].cumsum(axis=2)
    requests = (rng.random((slots, users, 1)) >= thresholds).sum(axis=2)
    return Cell(input_bits, cycles, popularity[:-1], requests, power_gain)


def cached_tasks(cell: Cell, cache_slots: int) -> np.ndarray:  # [slot, task], bool
    """Keep the results that are expected to save the most cycles."""
    by_saving = np.argsort(-cell.forecast * cell.cycles, axis=1, kind="stable")
    return np.argsort(by_saving, axis=1) < cache_slots


def caching_problem(cell: Cell, constants: CachingConstants) -> Problem:
    """Energy in joules, by Eqs. 4, 6 and 9. A user whose result is cached has nothing to do."""
    cached = cached_tasks(cell, constants.cache_slots)
    miss = ~np.take_along_axis(cached, cell.requests, axis=1)
    cycles = miss * cell.cycles[cell.requests]
    interference: Literal["sic", "oma"] = "sic" if constants.access == "noma" else "oma"
    return Problem.of(
        uplink(constants.bandwidth_hz, constants.noise_w, interference),
        bits=miss * cell.input_bits[cell.requests],
        received_w=constants.tx_power_w * cell.power_gain,
        local_cost=constants.local_power_w * cycles / constants.local_hz,
        upload_weight=constants.tx_power_w,
        server_weight=constants.server_power_w * cycles / constants.server_hz,
        server_s=cycles / constants.server_hz,
        deadline_s=miss * constants.deadline_s,
    )
