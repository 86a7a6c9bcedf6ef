"""What a node's users ask for in each slot, worked out from the world's arrays."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.scenario.schedule import Phase

# Drawing several slots at once spreads the overhead of each NumPy call.
_REQUESTS_PER_BATCH = 4096


class Arrivals(NamedTuple):
    starts: np.ndarray  # int64 [replica + 1]: where each replica's requests begin
    tasks: np.ndarray  # int64 [request], in order of arrival
    device_cost: float = 0.0  # what users' own devices spent, summed over the replicas


class Demand(ABC):
    """One node's requests, for every replica of one phase.

    A slot's number decides its requests, so slots can be drawn in any order.
    """

    @abstractmethod
    def draw(self, slot: int) -> Arrivals: ...


class PreferenceDemand(Demand):
    """Each user asks for one task a slot, drawn from the node's preference."""

    def __init__(
        self, preference: np.ndarray, scenario: Scenario, node: int, phase: Phase, replicas: int
    ) -> None:
        self._scenario, self._phase = scenario, phase
        self._starts = np.arange(replicas + 1) * scenario.network.users_of(node)
        self._key = np.uint64(generator(scenario.seed, "requests", phase, node).integers(2**63))
        self._cumulative = np.cumsum(preference)
        self._cumulative[-1] = np.inf  # rounding must not let a draw fall off the end
        self._batch_slots = range(0)
        self._epoch, self._task_of_column = 0, np.arange(len(preference))

    def draw(self, slot: int) -> Arrivals:
        if slot not in self._batch_slots:
            self._draw_batch(slot)
        columns = self._batch[slot - self._batch_slots.start]
        every_slots = self._scenario.tasks.drift_every_slots
        if every_slots is None:
            return Arrivals(self._starts, columns)
        return Arrivals(self._starts, self._drifted(slot // every_slots)[columns])

    def _draw_batch(self, first_slot: int) -> None:
        """Each draw is a hash of its slot and its place, so there is no generator to checkpoint."""
        requests = int(self._starts[-1])
        self._batch_slots = range(
            first_slot, first_slot + _REQUESTS_PER_BATCH // (requests + 1) + 1
        )
        slot_keys = hash_uint64(self._key ^ hash_uint64(np.array(self._batch_slots, np.uint64)))
        hashes = hash_uint64(slot_keys[:, None] ^ hash_uint64(np.arange(requests, dtype=np.uint64)))
        self._batch = np.searchsorted(self._cumulative, to_uniform(hashes), side="right")

    def _drifted(self, epoch: int) -> np.ndarray:
        kinds = len(self._task_of_column)
        if epoch < self._epoch:
            self._epoch, self._task_of_column = 0, np.arange(kinds)
        while self._epoch < epoch:
            self._epoch += 1
            # The stream is not the node's own, so every node sees the same kinds move.
            rng = generator(self._scenario.seed, "drift", self._phase, self._epoch)
            moved = rng.choice(kinds, round(kinds * self._scenario.tasks.drift_share), False)
            self._task_of_column[moved] = self._task_of_column[rng.permutation(moved)]
        return self._task_of_column


class ReplayedDemand(Demand):
    """Loops over a window of a stream of requests, each replica from its own offset."""

    def __init__(self, slots: np.ndarray, tasks: np.ndarray, window: range, replicas: int) -> None:
        self._tasks, self._period = tasks, len(window)
        self._offsets = [replica * len(window) // replicas for replica in range(replicas)]
        edges = np.arange(window.start, window.stop + 1, dtype=slots.dtype)
        self._first_rows = slots.searchsorted(edges).astype(np.int32)

    def draw(self, slot: int) -> Arrivals:
        starts, parts = [0], []
        for offset in self._offsets:
            place = (offset + slot) % self._period
            parts.append(self._tasks[self._first_rows[place] : self._first_rows[place + 1]])
            starts.append(starts[-1] + len(parts[-1]))
        return Arrivals(np.array(starts), np.concatenate(parts, dtype=np.int64))


def hash_uint64(x: np.ndarray) -> np.ndarray:
    """SplitMix64, on each element."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def to_uniform(hashes: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1), from the 53 highest bits."""
    return (hashes >> np.uint64(11)) * 2.0**-53
