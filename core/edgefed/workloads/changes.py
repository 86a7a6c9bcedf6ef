"""The daily cycle, the flash crowd and moving users, each as a change to a list of requests.

Every draw is a hash of what it is about, so a slot's requests do not depend on how many slots
come before it.
"""

from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.scenario.changes import Daily, Flash, Mobility
from edgefed.scenario.limits import MAX_REQUESTS
from edgefed.scenario.schedule import schedule_round
from edgefed.world.demand import hash_uint64, to_uniform
from edgefed.world.topology import nearest_nodes


class Stream(NamedTuple):
    slot: np.ndarray  # [request], like the rest
    node: np.ndarray
    task: np.ndarray


def awake(stream: Stream, daily: Daily, scenario: Scenario) -> np.ndarray:
    """Which requests the daily cycle keeps. The stream must be in order of slot."""
    lag = daily.stagger_share * stream.node / scenario.network.nodes
    wave = (1 + np.cos(2 * np.pi * (stream.slot / daily.period_slots - lag))) / 2
    place_in_slot = np.arange(len(stream.slot)) - stream.slot.searchsorted(stream.slot)
    draw = _uniforms(scenario.seed, "daily", stream.slot, place_in_slot)
    return draw < daily.trough_share + (1 - daily.trough_share) * wave


def visited_nodes(
    stream: Stream, user: np.ndarray | None, mobility: Mobility, seed: int, positions_m: np.ndarray
) -> np.ndarray:
    """Where each request's user is in its slot. `stream.node` is that user's home."""
    if user is None:
        raise InputError(
            "[mobility] moves users, but the workload does not say who asks. "
            "Return Requests with a user column, or remove [mobility]."
        )
    home = stream.node
    # Each user has its own clock, so that they do not all move at once.
    offset = (_uniforms(seed, "offset", home, user) * mobility.stay_slots).astype(np.int64)
    stay = (stream.slot + offset) // mobility.stay_slots
    away = _uniforms(seed, "away", home, user, stay) < mobility.away_share
    nearby = nearest_nodes(positions_m)[:, : mobility.reach]
    choice = (_uniforms(seed, "visit", home, user, stay) * nearby.shape[1]).astype(np.int64)
    return np.where(away, nearby[home, choice], home)


def crowd_requests(flash: Flash, scenario: Scenario, first_task: int) -> Stream:
    """The crowd's requests, spread evenly over `flash.tasks` tasks numbered from `first_task`."""
    evaluation = schedule_round(scenario, scenario.training.rounds + 1)
    measured_from, end = evaluation.first_measured_slot, evaluation.slots.stop
    start = measured_from + (end - measured_from) // 4
    start = start if flash.start_slot is None else flash.start_slot
    slots = np.arange(start, min(start + flash.slots, end))
    nodes = np.arange(scenario.network.nodes) if flash.nodes is None else np.unique(flash.nodes)
    if len(slots) * len(nodes) * flash.requests > MAX_REQUESTS:
        raise InputError(f"The crowd has over {MAX_REQUESTS:,} requests. Lower flash.requests.")
    slot = slots.repeat(len(nodes) * flash.requests)
    node = np.tile(nodes.repeat(flash.requests), len(slots))
    task = first_task + generator(scenario.seed, "crowd").integers(flash.tasks, size=len(slot))
    return Stream(slot, node, task)


def _uniforms(seed: int, label: str, *columns: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each row, the same for rows that are equal."""
    hashes = generator(seed, label).integers(2**63, size=1, dtype=np.uint64)
    for column in columns:
        hashes = hash_uint64(hashes ^ hash_uint64(column.astype(np.uint64)))
    return to_uniform(hashes)
