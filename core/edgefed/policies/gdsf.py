"""`gdsf` and `hash`: Greedy-Dual-Size-Frequency, adapted to caches that sell to each other.

The rule is that of Cherkasova's "Improving WWW Proxies Performance with Greedy-Dual-Size-Frequency
Caching Policy".
"""

import numpy as np
from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.interface import Action, Policy, Result, Site, View
from edgefed.policies.patience import Patience
from edgefed.policies.split import estimated_split


class GdsfOptions(Settings):
    miss_surcharge: float = Field(0.1, gt=0)  # what a miss costs beyond its base price
    patience: float = Field(0.7, ge=0, lt=1)  # see `Patience`
    keeps_counts: bool = True  # whether a result's count of requests survives its eviction


class Gdsf(Policy):
    """A request here or next door sets a task's priority to clock + requests × cost / size.

    The clock rises to the priority of what is evicted, so that old favourites age out.
    """

    Options = GdsfOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.clock = np.zeros(site.replicas)
        self.requests = np.zeros(site.keys, np.int32)
        self.clock_at_request = np.zeros(site.keys)
        self.patience = Patience(site, self.options.patience)

    def act(self, view: View) -> Action:
        site = self.site
        self._count(view.key, view.replica, view.requests > 0)
        cost = site.compute_price[view.task] / MICRO + self.options.miss_surcharge
        worth = self.requests[view.key] * cost / site.catalogue.result_bits[view.task]
        priority = self.clock_at_request[view.key] + worth
        self._copies = self.patience.copies(view, self.rng)
        # A duplicate stays only in room that nothing else wants.
        lowered = priority - priority.max(initial=0) - 1
        scores = np.where(self.is_duplicate(view, self._copies), lowered, priority)
        return Action(scores, estimated_split(site, view))

    def is_duplicate(self, view: View, copies: np.ndarray) -> np.ndarray:
        return copies > 0

    def observe(self, view: View, action: Action, result: Result) -> None:
        self.patience.note(view, result.kept, self._copies)
        # A result too large for the room that was left must not carry the clock past those kept.
        lowest_kept, evicted = np.full((2, self.site.replicas), [[np.inf], [0.0]])
        np.minimum.at(lowest_kept, view.replica[result.kept], action.scores[result.kept])
        np.maximum.at(evicted, view.replica[~result.kept], action.scores[~result.kept])
        self.clock = np.maximum(self.clock, np.minimum(evicted, lowest_kept))
        if not self.options.keeps_counts:
            self.requests[view.key[~result.kept]] = 0
        self._count(result.nearby.key, result.nearby.replica, result.nearby.wanted)

    def forget(self, keys: np.ndarray) -> None:
        self.requests[keys] = self.clock_at_request[keys] = 0
        self.patience.forget(keys)

    def _count(self, keys: np.ndarray, replica: np.ndarray, askers: np.ndarray) -> None:
        asked = np.flatnonzero(askers)
        self.requests[keys[asked]] += askers[asked]
        self.clock_at_request[keys[asked]] = self.clock[replica[asked]]


class HashOwner(Gdsf):
    """Each task has an owner. Another node keeps it only while no neighbour holds it."""

    def is_duplicate(self, view: View, copies: np.ndarray) -> np.ndarray:
        # Multiplying by the golden ratio spreads consecutive numbers evenly over the nodes.
        owner = (view.task * (5**0.5 - 1) / 2 % 1 * self.site.scenario.network.nodes).astype(int)
        duplicate: np.ndarray = (copies > 0) & (owner != self.site.node)
        return duplicate
