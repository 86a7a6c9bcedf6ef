"""The device tier of the edge network: users who may serve a request without their node."""

import functools

import numpy as np

from edgefed.access.cache_aided.caching import mean_power_gain
from edgefed.access.methods import Chooser, prepare
from edgefed.access.multitask.offloading import Devices, offloading_problem
from edgefed.access.scoring import charges
from edgefed.base.seeds import generator
from edgefed.scenario.access import Access, Constants
from edgefed.scenario.schedule import Phase
from edgefed.world import World
from edgefed.world.demand import Arrivals, Demand

PRACTICE_GROUPS = 20_000
NO_TASK = -1


class DeviceDemand(Demand):
    """What is left of a node's demand once each NOMA group has chosen who sends.

    Nothing that a node does changes a device's costs. So devices learn before the first slot, from
    the seed alone, and a resumed run finds them as they were without a checkpoint of their own.
    """

    def __init__(self, requests: Demand, world: World, node: int, phase: Phase) -> None:
        scenario, access = world.scenario, _access(world)
        self._requests, self._world, self._size = requests, world, access.group_size
        self._labels = "fading", phase, node
        self._constants = _constants(access, float(world.cpu_hz[node]))
        self._choose = _chooser(world, self._constants)
        users = max(1, scenario.network.users_of(node))
        placing = generator(scenario.seed, "devices", node)
        self._path_gain = mean_power_gain(placing, (users,), access.cell_side_m)

    def draw(self, slot: int) -> Arrivals:
        starts, tasks, _ = self._requests.draw(slot)
        if not len(tasks):
            return Arrivals(starts, tasks)
        # A replica's k-th request is its k-th user's, and consecutive users form a group.
        counts = np.diff(starts)
        seats = -(-counts // self._size) * self._size
        user = np.arange(len(tasks)) - np.repeat(starts[:-1], counts)
        seat = np.repeat(seats.cumsum() - seats, counts) + user

        rng = generator(self._world.scenario.seed, *self._labels, slot)
        seated, gain = np.full(seats.sum(), NO_TASK), np.zeros(seats.sum())
        seated[seat] = tasks
        gain[seat] = self._path_gain[user % len(self._path_gain)] * rng.exponential(size=len(tasks))
        devices = _devices(
            self._world, seated.reshape(-1, self._size), gain.reshape(-1, self._size)
        )
        problem = offloading_problem(devices, self._constants)

        offload = self._choose(devices, problem, rng)
        costs, failed = charges(problem, offload)
        sent = (offload & ~failed[:, None]).ravel()[seat]
        return Arrivals(np.append(0, sent.cumsum())[starts], tasks[sent], float(costs.sum()))


def _access(world: World) -> Access:
    assert world.scenario.access is not None
    return world.scenario.access


def _constants(access: Access, node_hz: float) -> Constants:
    return Constants(server_hz=node_hz, **access.model_dump(include=set(Constants.model_fields)))


def _devices(world: World, tasks: np.ndarray, power_gain: np.ndarray) -> Devices:
    """Groups that weigh time and energy as the nodes do, and always have time to work locally."""
    costs, device_hz, seated = world.scenario.costs, _access(world).device_hz, tasks != NO_TASK
    cycles = seated * world.catalogue.cycles[tasks].astype(float)
    return Devices(
        input_bits=seated * world.catalogue.input_bits[tasks].astype(float),
        cycles=cycles,
        local_hz=np.full(tasks.shape, device_hz),
        h=seated * np.sqrt(power_gain),
        alpha=np.full(tasks.shape, costs.time_weight),
        beta=np.full(tasks.shape, costs.energy_weight),
        deadline_s=seated * np.maximum(costs.deadline_s, cycles / device_hz),
    )


@functools.lru_cache(maxsize=4)
def _chooser(world: World, constants: Constants) -> Chooser:
    """Nodes with the same CPU face the same problem, so one process learns it once for them all."""
    access, rng = _access(world), generator(world.scenario.seed, "practice")

    def practice() -> Devices:
        shape = (PRACTICE_GROUPS, access.group_size)
        tasks = rng.integers(world.catalogue.kinds, size=shape)
        # A node's last group may be short, so a quarter of these are.
        members = rng.integers(1, 4 * access.group_size, size=(PRACTICE_GROUPS, 1))
        tasks[np.arange(access.group_size) >= members] = NO_TASK
        path_gain = mean_power_gain(rng, shape, access.cell_side_m)
        return _devices(world, tasks, path_gain * rng.exponential(size=shape))

    return prepare(access.method, constants, practice, rng)
