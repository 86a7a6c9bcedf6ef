"""What one more miss costs a node, the delay that it brings to the node's other tasks included.

Under square-root shares, tasks that share a resource cost (Σ√size)² together. So a task of size s
adds s + 2√s × load, where the load is the Σ√size of the others.
"""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import MICRO
from edgefed.policies.interface import Site
from edgefed.policies.split import TYPICAL_LINK_BPS


class AddedCosts(NamedTuple):
    """What each row would add to its replica's cost as a miss, if the other rows stayed put."""

    at_home: np.ndarray
    sent: np.ndarray  # an estimate, at the base price and on a typical link

    @property
    def cheaper(self) -> np.ndarray:
        return np.minimum(self.at_home, self.sent)


class Congestion:
    def __init__(self, site: Site) -> None:
        costs, catalogue = site.scenario.costs, site.catalogue
        # The roots are scaled so that the square of a load is its cost.
        root_home = np.sqrt(catalogue.cycles * (costs.per_computing_s / site.cpu_hz))
        root_link = np.sqrt(catalogue.input_bits * (costs.per_transfer_s / TYPICAL_LINK_BPS))
        self._table = np.stack([root_home, root_link, site.compute_price / MICRO], axis=1)

    def added_costs(
        self, replica: np.ndarray, task: np.ndarray, at_home: np.ndarray, sent: np.ndarray
    ) -> AddedCosts:
        """`at_home` and `sent` mark the rows that load the CPU and the link."""
        loads, added = np.zeros((replica.max(initial=0) + 1, 2)), np.empty((2, len(task)))
        _add_up(self._table, replica, task, at_home, sent, loads, added)
        return AddedCosts(*added)


@compiled
def _add_up(
    table: np.ndarray,
    replica: np.ndarray,
    task: np.ndarray,
    at_home: np.ndarray,
    sent: np.ndarray,
    loads: np.ndarray,
    added: np.ndarray,
) -> None:
    for i in range(len(task)):
        loads[replica[i], 0] += at_home[i] * table[task[i], 0]
        loads[replica[i], 1] += sent[i] * table[task[i], 1]
    for i in range(len(task)):
        home, link, price = table[task[i], 0], table[task[i], 1], table[task[i], 2]
        added[0, i] = home * (home + 2 * (loads[replica[i], 0] - at_home[i] * home))
        added[1, i] = link * (link + 2 * (loads[replica[i], 1] - sent[i] * link)) + price
