"""The estimated split: which misses to offload, judged without asking the market."""

import numpy as np

from edgefed.compiled import compiled
from edgefed.contracts import MICRO
from edgefed.policy import Site, View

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
    offload = np.zeros(len(tasks), np.bool_)
    for replica in range(len(starts) - 1):
        if not miss[starts[replica] : starts[replica + 1]].any():
            continue
        rows = starts[replica] + np.flatnonzero(miss[starts[replica] : starts[replica + 1]])
        rows = rows[np.argsort(cycles[tasks[rows]], kind="mergesort")]
        # Under square-root shares, tasks that share a resource cost (Σ√size)² together.
        root_cycles, root_bits = 0.0, np.sqrt(input_bits[tasks[rows]]).sum()
        prices = compute_price[tasks[rows]].sum()
        lowest, at_home = prices / MICRO + cost_per_bit * root_bits**2, 0
        for count, task in enumerate(tasks[rows], 1):
            root_cycles += np.sqrt(cycles[task])
            root_bits -= np.sqrt(input_bits[task])
            prices -= compute_price[task]
            cost = cost_per_cycle * root_cycles**2 + prices / MICRO + cost_per_bit * root_bits**2
            if cost < lowest:
                lowest, at_home = cost, count
        offload[rows[at_home:]] = True
    return offload
