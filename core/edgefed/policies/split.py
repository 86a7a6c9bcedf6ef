"""The estimated split: which misses to offload, judged without asking the market."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.sorting import argsort_into
from edgefed.contracts import MICRO
from edgefed.policies.interface import Site, View

TYPICAL_LINK_BPS = 6e8


def estimated_split(site: Site, view: View) -> np.ndarray:
    """Offload marks [row]: the node computes its smallest misses, as many as is cheapest."""
    return split_misses(site, view.starts, view.task, view.miss)


def split_misses(site: Site, starts: np.ndarray, task: np.ndarray, miss: np.ndarray) -> np.ndarray:
    costs = site.scenario.costs
    return _split(
        starts,
        task,
        miss,
        site.catalogue.cycles,
        site.catalogue.input_bits,
        site.compute_price,
        costs.per_computing_s / site.cpu_hz,
        costs.per_transfer_s / TYPICAL_LINK_BPS,
    )


@compiled
def _split(
    starts: np.ndarray,
    tasks: np.ndarray,
    miss: np.ndarray,
    cycles: np.ndarray,
    input_bits: np.ndarray,
    compute_price: np.ndarray,
    cost_per_cycle: float,
    cost_per_bit: float,
) -> np.ndarray:
    offload, rows = np.zeros(len(tasks), np.bool_), np.empty(len(tasks), np.int64)
    sizes, by_size = np.empty(len(tasks)), np.empty(len(tasks), np.int64)
    for replica in range(len(starts) - 1):
        misses = 0
        for i in range(starts[replica], starts[replica + 1]):
            rows[misses], sizes[misses] = i, cycles[tasks[i]]
            misses += miss[i]
        argsort_into(by_size, sizes[:misses])
        # Under square-root shares, tasks that share a resource cost (Σ√size)² together.
        root_cycles, root_bits, prices = 0.0, 0.0, 0
        for j in by_size[:misses]:
            root_bits += np.sqrt(input_bits[tasks[rows[j]]])
            prices += compute_price[tasks[rows[j]]]
        lowest, at_home = prices / MICRO + cost_per_bit * root_bits**2, 0
        for place in range(misses):
            task = tasks[rows[by_size[place]]]
            root_cycles += np.sqrt(cycles[task])
            root_bits -= np.sqrt(input_bits[task])
            prices -= compute_price[task]
            cost = cost_per_cycle * root_cycles**2 + prices / MICRO + cost_per_bit * root_bits**2
            if cost < lowest:
                lowest, at_home = cost, place + 1
        for j in by_size[at_home:misses]:
            offload[rows[j]] = True
    return offload
