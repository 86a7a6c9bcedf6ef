"""One node's part of the simulation: its users' requests, its cache and its bills."""

from typing import Any

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.errors import InputError
from edgefed.market.costs import task_costs
from edgefed.market.messages import NEARBY, ORDER, Fill
from edgefed.node.cache import choose_cache
from edgefed.node.observation import observe
from edgefed.policies.interface import Action, Nearby, Result, Site, View
from edgefed.scenario.limits import MAX_ROWS
from edgefed.scenario.per_node import scenario_of
from edgefed.scenario.schedule import Phase
from edgefed.workloads.demand import open_demand
from edgefed.world import World
from edgefed.world.topology import NOBODY

LATE_REWARD = -1.0  # ε of Eq. 20


class Subarea:
    """Steps every replica of one node. Each slot is `look`, then `order`, then `settle`."""

    def __init__(self, world: World, node: int, phase: Phase, replicas: int) -> None:
        self.site = Site(
            scenario_of(world.scenario, node),
            node,
            phase == "train",
            replicas,
            float(world.cpu_hz[node]),
            int(world.cache_bits[node]),
            int((world.topology.neighbours[node] != NOBODY).sum()),
            world.catalogue,
            *world.base_prices,
            world.family_count,
            world.traits,
        )
        self.demand = open_demand(world, node, phase, replicas)
        self.device_cost = 0.0  # of the latest slot
        filled_bits = np.cumsum(world.catalogue.result_bits[world.first_cache_order])
        first = np.sort(world.first_cache_order[filled_bits <= self.site.cache_bits])
        if len(first) * replicas * world.nodes > MAX_ROWS:
            raise InputError(
                f"All nodes and replicas together may cache {MAX_ROWS:,} results at most. "
                "Use smaller caches or fewer replicas."
            )
        self._cached_keys = (np.arange(replicas)[:, None] * world.catalogue.kinds + first).ravel()
        self._families, self._copies_by_key = world.families, np.zeros(self.site.keys, np.uint8)
        self._heard, self._heard_keys = np.empty(0, NEARBY), np.empty(0, np.int64)

    def look(self, slot: int) -> View:
        starts, tasks, self.device_cost = self.demand.draw(slot)
        return observe(slot, starts, tasks, self._cached_keys, self._copies_by_key, self._families)

    def order(self, view: View, action: Action) -> np.ndarray:
        """The ORDER rows for the broker. The new cache is chosen here, to hold from next slot."""
        catalogue, scores = self.site.catalogue, np.asarray(action.scores, np.float64)
        bits = catalogue.result_bits[view.task]
        self._kept = choose_cache(view.starts, scores, bits, self.site.cache_bits)
        self._cached_keys = view.key[self._kept]

        rows = np.zeros(len(scores), ORDER)
        rows["replica"], rows["task"], rows["requests"] = view.replica, view.task, view.requests
        rows["cached"], rows["keep"] = view.cached, self._kept
        rows["link_weight"] = _or_square_root(action.link_weight, catalogue.input_bits[view.task])
        if action.offload is not None:
            rows["offload"] = action.offload
        return rows

    def settle(self, view: View, action: Action, fill: Fill) -> Result:
        site, outcomes, cycles = self.site, fill.outcomes, self.site.catalogue.cycles[view.task]
        cpu_weight = _or_square_root(action.cpu_weight, cycles)
        costs = task_costs(
            outcomes, view.starts, cycles, cpu_weight, site.cpu_hz, site.scenario.costs
        )
        replica_cost = np.bincount(view.replica, costs.cost, site.replicas).astype(np.float64)
        reward = np.exp(-replica_cost)
        reward[view.replica[costs.late]] = LATE_REWARD
        return Result(
            outcomes["outcome"], self._kept, *costs, replica_cost, reward,
            outcomes["price"], outcomes["transfer_s"], self._hear(fill.nearby),
        )  # fmt: skip

    def cached_tasks(self, replica: int) -> np.ndarray:
        replicas, tasks = np.divmod(self._cached_keys, self.site.catalogue.kinds)
        return tasks[replicas == replica]

    def state(self) -> dict[str, Any]:
        replicas, tasks = np.divmod(self._cached_keys, self.site.catalogue.kinds)
        return {
            "cache_starts": replicas.searchsorted(np.arange(self.site.replicas + 1)),
            "cache": tasks,
            "nearby": self._heard.view(np.uint8),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        replicas = np.arange(self.site.replicas).repeat(np.diff(state["cache_starts"]))
        self._cached_keys = replicas * self.site.catalogue.kinds + state["cache"]
        self._hear(state["nearby"].view(NEARBY))

    def _hear(self, table: np.ndarray) -> Nearby:
        """Take in the broker's NEARBY rows, which say what is for sale in the next slot."""
        self._copies_by_key[self._heard_keys] = 0
        columns = np.empty((len(Nearby._fields), len(table)), np.int64)
        _read_nearby(table, self.site.catalogue.kinds, columns, self._copies_by_key)
        nearby = Nearby(*columns)
        self._heard, self._heard_keys = table, nearby.key
        return nearby


def _or_square_root(weight: np.ndarray | None, sizes: np.ndarray) -> np.ndarray:
    """Shares in proportion to the square roots of the sizes minimise the total delay."""
    return np.sqrt(sizes) if weight is None else weight


@compiled
def _read_nearby(
    table: np.ndarray, kinds: int, columns: np.ndarray, copies_by_key: np.ndarray
) -> None:
    """Fill in the columns of a Nearby, and enter the copies by key."""
    for i, row in enumerate(table):
        key = row.replica * kinds + row.task
        columns[0, i], columns[1, i], columns[2, i] = row.replica, row.task, key
        columns[3, i], columns[4, i] = row.copies, row.wanted
        copies_by_key[key] = row.copies
