"""One node's part of the simulation: its users' requests, its cache and its bills."""

from typing import Any

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.errors import InputError
from edgefed.base.sorting import argsort_into
from edgefed.market.costs import task_costs
from edgefed.market.messages import NEARBY, ORDER, Fill
from edgefed.node.observation import Viewer
from edgefed.policies.interface import Action, Nearby, Result, Site, View
from edgefed.scenario.limits import MAX_ROWS
from edgefed.scenario.schedule import Phase
from edgefed.workloads.demand import open_demand
from edgefed.workloads.devices import DeviceDemand
from edgefed.world import World
from edgefed.world.topology import NOBODY

LATE_REWARD = -1.0  # ε of Eq. 20


class Subarea:
    """Steps every replica of one node. Each slot is `look`, then `order`, then `settle`."""

    def __init__(self, world: World, node: int, phase: Phase, replicas: int) -> None:
        self.site = Site(
            world.scenario,
            node,
            phase == "train",
            replicas,
            float(world.cpu_hz[node]),
            int(world.cache_bits[node]),
            int((world.topology.neighbours[node] != NOBODY).sum()),
            world.catalogue,
            *world.base_prices,
            int(world.families.max()) + 1,
            world.traits,
        )
        self.demand = open_demand(world, node, phase, replicas)
        if world.scenario.access:
            self.demand = DeviceDemand(self.demand, world, node, phase)
        self.device_cost = 0.0  # of the latest slot
        filled_bits = np.cumsum(world.catalogue.result_bits[world.first_cache_order])
        first = np.sort(world.first_cache_order[filled_bits <= self.site.cache_bits])
        if len(first) * replicas * world.nodes > MAX_ROWS:
            raise InputError(
                f"All nodes and replicas together may cache {MAX_ROWS:,} results at most. "
                "Use smaller caches or fewer replicas."
            )
        self._cache_starts = np.arange(replicas + 1) * len(first)
        self._cache = np.tile(first, replicas)  # sorted within each replica
        self._nearby = np.empty(0, NEARBY)
        self._viewer = Viewer(world.families)

    def look(self, slot: int) -> View:
        starts, tasks, self.device_cost = self.demand.draw(slot)
        return self._viewer.view(slot, starts, tasks, self._cache_starts, self._cache, self._nearby)

    def order(self, view: View, action: Action) -> np.ndarray:
        """The ORDER rows for the broker. The new cache is chosen here, to hold from next slot."""
        catalogue = self.site.catalogue
        scores = _column(action.scores, view, "scores", np.float64)
        if action.offload is None:
            offload = np.zeros(len(scores), np.bool_)
        else:
            offload = _column(action.offload, view, "offload", np.bool_)
        link_weight = _weights(action.link_weight, view, "link_weight", catalogue.input_bits)
        self._kept, self._cache_starts, self._cache = choose_cache(
            view.starts, view.task, scores, catalogue.result_bits, self.site.cache_bits
        )
        return _order_rows(
            view.replica, view.task, view.requests, view.cached, self._kept, offload, link_weight
        )

    def settle(self, view: View, action: Action, fill: Fill) -> Result:
        site = self.site
        cycles = site.catalogue.cycles
        cpu_weight = _weights(action.cpu_weight, view, "cpu_weight", cycles)
        costs = task_costs(
            fill.outcomes,
            view.starts,
            cycles.take(view.task),
            cpu_weight,
            site.cpu_hz,
            site.scenario.costs,
        )
        self._nearby = fill.nearby
        totals = _replica_totals(view.starts, costs.cost, costs.late)
        outcome, price, transfer_s = (
            fill.outcomes[name] for name in ("outcome", "price", "transfer_s")
        )
        replica, task, copies, wanted = (
            fill.nearby[name].astype(np.int64) for name in ("replica", "task", "copies", "wanted")
        )
        nearby = Nearby(replica, task, replica * site.catalogue.kinds + task, copies, wanted)
        self.fill = fill
        return Result(outcome, self._kept, *costs, *totals, price, transfer_s, nearby)

    def cached_tasks(self, replica: int) -> np.ndarray:
        return self._cache[self._cache_starts[replica] : self._cache_starts[replica + 1]]

    def state(self) -> dict[str, Any]:
        return {
            "cache_starts": self._cache_starts,
            "cache": self._cache,
            "nearby": self._nearby.view(np.uint8),
            "demand": self.demand.state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self._cache_starts, self._cache = state["cache_starts"], state["cache"]
        self._nearby = state["nearby"].view(NEARBY)
        self.demand.load_state(state["demand"])


def _column(values: np.ndarray, view: View, name: str, dtype: type) -> np.ndarray:
    column: np.ndarray = np.ascontiguousarray(values, dtype)
    if column.shape != view.task.shape:
        raise InputError(
            f"The policy's {name} has shape {column.shape}, but the view has "
            f"{len(view.task)} rows. Return one value for each row."
        )
    return column


def _weights(given: np.ndarray | None, view: View, name: str, sizes: np.ndarray) -> np.ndarray:
    if given is None:
        return np.sqrt(sizes.take(view.task))
    weights = _column(given, view, name, np.float64)
    if not ((weights > 0) & (weights < np.inf)).all():
        raise InputError(f"The policy's {name} must be positive and finite in every row.")
    return weights


@compiled
def choose_cache(
    starts: np.ndarray,  # [replica + 1]
    tasks: np.ndarray,  # [row]
    scores: np.ndarray,  # [row]
    result_bits: np.ndarray,  # [task]
    cache_bits: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Step 7: keep results in falling score order, skipping those that do not fit.

    Returns the mask of kept rows, and the new cache with the start of each replica's part.
    """
    if np.isnan(scores).any():
        raise InputError("The policy gave a score that is not a number. Has its training diverged?")
    kept, kept_starts = np.zeros(len(tasks), np.bool_), np.zeros(len(starts), np.int64)
    falling, by_score, cache = -scores, np.empty(len(tasks), np.int64), np.empty_like(tasks)
    count = np.uint64(0)
    for replica in range(len(starts) - 1):
        begin, end = np.uint32(starts[replica]), np.uint32(starts[replica + 1])
        free_bits = cache_bits
        argsort_into(by_score, falling[begin:end])
        for place in by_score[: end - begin]:
            row = begin + np.uint32(place)
            bits = result_bits[np.uint32(tasks[row])]
            kept[row] = fits = (scores[row] > -np.inf) & (bits <= free_bits)
            free_bits -= fits * bits
        for i in range(begin, end):
            cache[count] = tasks[i]
            count += np.uint64(kept[i])
        kept_starts[replica + 1] = count
    return kept, kept_starts, cache[:count]


@compiled
def _order_rows(
    replica: np.ndarray,
    task: np.ndarray,
    requests: np.ndarray,
    cached: np.ndarray,
    keep: np.ndarray,
    offload: np.ndarray,
    link_weight: np.ndarray,
) -> np.ndarray:
    rows: np.ndarray = np.empty(len(task), ORDER)
    for i, row in enumerate(rows):
        row.replica, row.task, row.requests = replica[i], task[i], requests[i]
        row.cached, row.keep = cached[i], keep[i]
        row.offload, row.link_weight = offload[i], link_weight[i]
    return rows


@compiled
def _replica_totals(
    starts: np.ndarray, cost: np.ndarray, late: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    total, reward = np.empty(len(starts) - 1), np.empty(len(starts) - 1)
    for replica in range(len(total)):
        summed, any_late = 0.0, False
        for i in range(starts[replica], starts[replica + 1]):
            summed, any_late = summed + cost[i], any_late | late[i]
        total[replica], reward[replica] = summed, LATE_REWARD if any_late else np.exp(-summed)
    return total, reward
