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


def task_loads(site: Site, task: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The load that each task would put on the CPU, and on the link. Its square is a cost."""
    costs = site.scenario.costs
    return (
        np.sqrt(site.catalogue.cycles[task] * (costs.per_computing_s / site.cpu_hz)),
        np.sqrt(site.catalogue.input_bits[task] * (costs.per_transfer_s / TYPICAL_LINK_BPS)),
    )


def costs_under_load(
    site: Site, task: np.ndarray, cpu_load: np.ndarray | float, link_load: np.ndarray | float
) -> AddedCosts:
    cpu, link = task_loads(site, task)
    price = site.compute_price[task] / MICRO
    return AddedCosts(cpu * (cpu + 2 * cpu_load), link * (link + 2 * link_load) + price)


def added_costs(
    site: Site, replica: np.ndarray, task: np.ndarray, at_home: np.ndarray, sent: np.ndarray
) -> AddedCosts:
    """`at_home` and `sent` mark the rows that load the CPU and the link."""
    cpu, link = task_loads(site, task)
    others = (np.bincount(replica, own)[replica] - own for own in (cpu * at_home, link * sent))
    return costs_under_load(site, task, *others)
