"""What one more miss costs a node, the delay that it brings to the node's other tasks included.

Under square-root shares, tasks that share a resource cost (Σ√size)² together. So a task of size s
adds s + 2√s × load, where the load is the Σ√size of the others.
"""

from typing import NamedTuple

import numpy as np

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
        self._site = site

    def roots(self, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each task adds to the loads of the CPU and the link. A load's square is its cost."""
        site, costs = self._site, self._site.scenario.costs
        return (
            np.sqrt(site.catalogue.cycles[task] * (costs.per_computing_s / site.cpu_hz)),
            np.sqrt(site.catalogue.input_bits[task] * (costs.per_transfer_s / TYPICAL_LINK_BPS)),
        )

    def added_costs(
        self, replica: np.ndarray, task: np.ndarray, at_home: np.ndarray, sent: np.ndarray
    ) -> AddedCosts:
        """`at_home` and `sent` mark the rows that load the CPU and the link."""
        computing, transfer = (
            root * (root + 2 * (np.bincount(replica, root * loads)[replica] - root * loads))
            for root, loads in zip(self.roots(task), (at_home, sent), strict=True)
        )
        return AddedCosts(computing, transfer + self._site.compute_price[task] / MICRO)
