"""What one more miss costs a node, the delay that it brings to the node's other tasks included.

Under square-root shares, tasks that share a resource cost (Σ√size)² together. So a task of size s
adds s + 2√s × load, where the load is the Σ√size of the others.
"""

import numpy as np

from edgefed.contracts import MICRO
from edgefed.policies.split import TYPICAL_LINK_BPS
from edgefed.policy import Site


class Congestion:
    """Each method answers for some rows: tasks, the replicas they are in, and how they are served.

    `loads` is [2, replica]: the Σ√cycles computed at home, and the Σ√bits sent away.
    """

    def __init__(self, site: Site) -> None:
        costs, catalogue = site.scenario.costs, site.catalogue
        self._price = site.compute_price / MICRO
        # Scaled so that the square of a load is its cost.
        self._root_home = np.sqrt(catalogue.cycles * (costs.per_computing_s / site.cpu_hz))
        self._root_link = np.sqrt(catalogue.input_bits * (costs.per_transfer_s / TYPICAL_LINK_BPS))

    def others_loads(
        self, replica: np.ndarray, task: np.ndarray, at_home: np.ndarray, sent: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the load that its replica's other rows put on the CPU and on the link."""
        home, link = self._root_home[task] * at_home, self._root_link[task] * sent
        return np.bincount(replica, home)[replica] - home, np.bincount(replica, link)[replica] - link

    def at_home(self, task: np.ndarray, cpu_load: np.ndarray) -> np.ndarray:
        root = self._root_home[task]
        return root * (root + 2 * cpu_load)

    def sent(self, task: np.ndarray, link_load: np.ndarray) -> np.ndarray:
        """An estimate, at the base price and on a typical link."""
        root = self._root_link[task]
        return self._price[task] + root * (root + 2 * link_load)

    def cheaper(self, task: np.ndarray, cpu_load: np.ndarray, link_load: np.ndarray) -> np.ndarray:
        return np.minimum(self.at_home(task, cpu_load), self.sent(task, link_load))
