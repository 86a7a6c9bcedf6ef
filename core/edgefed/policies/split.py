"""The estimated split: which misses to offload, judged without asking the market."""

import numpy as np

from edgefed.contracts import MICRO
from edgefed.policies.interface import Site, View

TYPICAL_LINK_BPS = 6e8


def estimated_split(site: Site, view: View) -> np.ndarray:
    """Offload marks [row]: the node computes its smallest misses, as many as is cheapest."""
    return split_misses(site, view.replica, view.task, view.miss)


def split_misses(site: Site, replica: np.ndarray, task: np.ndarray, miss: np.ndarray) -> np.ndarray:
    offload, rows = np.zeros(len(task), np.bool_), np.flatnonzero(miss)
    if not len(rows):
        return offload
    costs, catalogue = site.scenario.costs, site.catalogue
    rows = rows[np.lexsort((catalogue.cycles[task[rows]], replica[rows]))]
    replica, task = replica[rows], task[rows]
    rank = np.arange(1, len(rows) + 1) - replica.searchsorted(replica)  # by cycles, from 1

    # Column n of each table sums over a replica's n smallest misses.
    tables = np.zeros((3, replica[-1] + 1, rank.max() + 1))
    sizes = np.sqrt(catalogue.cycles[task]), np.sqrt(catalogue.input_bits[task])
    tables[:, replica, rank] = *sizes, site.compute_price[task]
    root_cycles, root_bits, prices = tables.cumsum(axis=2)
    # Under square-root shares, tasks that share a resource cost (Σ√size)² together.
    cost = (
        costs.per_computing_s / site.cpu_hz * root_cycles**2
        + (prices[:, -1:] - prices) / MICRO
        + costs.per_transfer_s / TYPICAL_LINK_BPS * (root_bits[:, -1:] - root_bits) ** 2
    )
    offload[rows] = rank > cost.argmin(axis=1)[replica]
    return offload
