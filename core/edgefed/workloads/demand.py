"""What a node's users ask for in each slot."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.seeds import generator
from edgefed.scenario.schedule import Phase
from edgefed.world import World


class Arrivals(NamedTuple):
    starts: np.ndarray  # int64 [replica + 1]: where each replica's requests begin
    tasks: np.ndarray  # int64 [request], in order of arrival
    device_cost: float = 0.0  # what users' own devices spent, summed over the replicas


class Demand(ABC):
    """One node's requests, for every replica of one phase. Slots may be skipped."""

    @abstractmethod
    def draw(self, slot: int) -> Arrivals: ...

    def state(self) -> dict[str, Any]:
        """What a checkpoint must hold: nothing, if a slot's number decides its requests."""
        return {}

    def load_state(self, state: dict[str, Any]) -> None:  # noqa: B027
        pass


class PreferenceDemand(Demand):
    """Each user asks for one task a slot, drawn from the node's preference."""

    def __init__(self, world: World, node: int, phase: Phase, replicas: int) -> None:
        scenario = world.scenario
        users = int(np.full(world.nodes, scenario.network.users)[node])
        self._scenario, self._phase = scenario, phase
        self._starts = np.arange(replicas + 1) * users
        self._key = int(generator(scenario.seed, "requests", phase, node).integers(2**63))
        self._cumulative = np.cumsum(world.demands[node]["preference"])
        self._cumulative[-1] = np.inf  # rounding must not let a draw fall off the end
        # Where to start searching for each of equally wide strata, so a draw takes a step or two.
        strata = max(1024, world.catalogue.kinds)
        self._guide = np.searchsorted(self._cumulative, np.arange(strata) / strata)
        self._epoch, self._task_of_column = 0, np.arange(world.catalogue.kinds)

    def draw(self, slot: int) -> Arrivals:
        columns = _draw_columns(self._key, slot, self._starts, self._cumulative, self._guide)
        every_slots = self._scenario.tasks.drift_every_slots
        if every_slots is None:
            return Arrivals(self._starts, columns)
        return Arrivals(self._starts, self._drifted(slot // every_slots)[columns])

    def _drifted(self, epoch: int) -> np.ndarray:
        kinds = len(self._task_of_column)
        if epoch < self._epoch:
            self._epoch, self._task_of_column = 0, np.arange(kinds)
        while self._epoch < epoch:
            self._epoch += 1
            # No node in the label: all of them see the same kinds move.
            rng = generator(self._scenario.seed, "drift", self._phase, self._epoch)
            moved = rng.choice(kinds, round(kinds * self._scenario.tasks.drift_share), False)
            self._task_of_column[moved] = self._task_of_column[rng.permutation(moved)]
        return self._task_of_column


class TraceDemand(Demand):
    """Replays a log. Training loops over the early slots, each replica from its own offset."""

    def __init__(self, world: World, node: int, phase: Phase, replicas: int) -> None:
        self._period = world.scenario.evaluation.slots
        if phase == "train":
            self._period = world.scenario.trace.training_slots(self._period)
        self._offsets = np.arange(replicas) * self._period // replicas
        self._slots, self._tasks = world.demands[node]["slots"], world.demands[node]["tasks"]

    def draw(self, slot: int) -> Arrivals:
        return Arrivals(*_replay((self._offsets + slot) % self._period, self._slots, self._tasks))


def open_demand(world: World, node: int, phase: Phase, replicas: int) -> Demand:
    kind = TraceDemand if world.scenario.trace.path else PreferenceDemand
    return kind(world, node, phase, replicas)


@compiled
def _mix(x: np.uint64) -> np.uint64:
    """SplitMix64. A hash of the slot and the request needs no generator state to checkpoint."""
    x += np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@compiled
def _draw_columns(
    key: int, slot: int, starts: np.ndarray, cumulative: np.ndarray, guide: np.ndarray
) -> np.ndarray:
    columns = np.empty(starts[-1], np.int64)
    slot_key = _mix(np.uint64(key) ^ _mix(np.uint64(slot)))
    for request in range(len(columns)):
        uniform = (_mix(slot_key ^ _mix(np.uint64(request))) >> np.uint64(11)) * 2.0**-53
        column = guide[min(int(uniform * len(guide)), len(guide) - 1)]
        while cumulative[column] <= uniform:
            column += 1
        columns[request] = column
    return columns


@compiled
def _replay(
    wanted_slots: np.ndarray, slots: np.ndarray, tasks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    begins, ends = np.searchsorted(slots, wanted_slots), np.searchsorted(slots, wanted_slots + 1)
    starts = np.zeros(len(wanted_slots) + 1, np.int64)
    for replica in range(len(wanted_slots)):
        starts[replica + 1] = starts[replica] + ends[replica] - begins[replica]
    arrivals = np.empty(starts[-1], np.int64)
    for replica in range(len(wanted_slots)):
        for i, task in enumerate(tasks[begins[replica] : ends[replica]]):
            arrivals[starts[replica] + i] = task
    return starts, arrivals
