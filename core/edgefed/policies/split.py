"""The estimated split: which misses to offload, judged without asking the market."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import MICRO
from edgefed.policies.interface import Site, View

TYPICAL_LINK_BPS = 6e8


def estimated_split(site: Site, view: View) -> np.ndarray:
    """Offload marks [row]: the node computes its smallest misses, as many as is cheapest."""
    return split_misses(site, view.replica, view.task, view.miss)


def split_misses(site: Site, replica: np.ndarray, task: np.ndarray, miss: np.ndarray) -> np.ndarray:
    offload, rows = np.zeros(len(task), np.bool_), miss.nonzero()[0]
    if len(rows):
        costs, (input_bits, cycles, _) = site.scenario.costs, site.catalogue
        rows = rows[np.lexsort((cycles[task[rows]], replica[rows]))]
        _split(
            offload, rows, replica[rows], task[rows], cycles, input_bits, site.compute_price,
            costs.per_computing_s / site.cpu_hz, costs.per_transfer_s / TYPICAL_LINK_BPS,
        )  # fmt: skip
    return offload


@compiled
def _split(
    offload: np.ndarray,
    rows: np.ndarray,  # the misses, by replica and then by cycles
    replica: np.ndarray,  # [miss]
    task: np.ndarray,  # [miss]
    cycles: np.ndarray,
    input_bits: np.ndarray,
    compute_price: np.ndarray,
    cost_per_cycle: float,
    cost_per_bit: float,
) -> None:
    end = 0
    while end < len(rows):
        # Under square-root shares, tasks that share a resource cost (Σ√size)² together.
        begin, root_cycles, root_bits, prices = end, 0.0, 0.0, 0
        while end < len(rows) and replica[end] == replica[begin]:
            root_bits += np.sqrt(input_bits[task[end]])
            prices += compute_price[task[end]]
            end += 1
        lowest, first_sent = prices / MICRO + cost_per_bit * root_bits * root_bits, begin
        for i in range(begin, end):
            root_cycles += np.sqrt(cycles[task[i]])
            root_bits -= np.sqrt(input_bits[task[i]])
            prices -= compute_price[task[i]]
            cost = cost_per_cycle * root_cycles * root_cycles + prices / MICRO
            cost += cost_per_bit * root_bits * root_bits
            if cost < lowest:
                lowest, first_sent = cost, i + 1
        for i in range(first_sent, end):
            offload[rows[i]] = True
