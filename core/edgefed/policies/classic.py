"""Cache rules that learn nothing. Their history survives eviction."""

import numpy as np

from edgefed.policies.interface import Action, Policy, Site, View
from edgefed.policies.split import estimated_split


class AllLocal(Policy):
    """No cache and no trade: the denominator of utility (Eq. 32)."""

    def act(self, view: View) -> Action:
        return Action(np.full(len(view.task), -np.inf))


class LeastFrequentlyUsed(Policy):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.requests = np.zeros(site.keys, np.int64)

    def act(self, view: View) -> Action:
        self.requests[view.key] += view.requests
        tie_breaker = self.rng.random(len(view.key))
        return Action(self.requests[view.key] + tie_breaker, estimated_split(self.site, view))

    def forget(self, keys: np.ndarray) -> None:
        self.requests[keys] = 0


class LeastRecentlyUsed(Policy):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.clock = 0  # ticks at least once for each request
        self.last_request = np.zeros(site.keys, np.int64)

    def act(self, view: View) -> Action:
        last = np.where(view.requests, self.clock + view.last_arrival, self.last_request[view.key])
        self.last_request[view.key] = last
        self.clock += int(view.last_arrival.max(initial=0))
        return Action(last, estimated_split(self.site, view))

    def forget(self, keys: np.ndarray) -> None:
        self.last_request[keys] = 0


class LeastRecentlyUsedTwice(LeastRecentlyUsed):
    """LRU-2: ranks by the request before last, and by the last where there was only one."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.previous_request = np.zeros(site.keys, np.int64)

    def act(self, view: View) -> Action:
        earlier = np.where(
            view.requests, self.last_request[view.key], self.previous_request[view.key]
        )
        previous = np.where(view.requests > 1, self.clock + view.previous_arrival, earlier)
        self.previous_request[view.key] = previous
        by_last = super().act(view)
        return by_last._replace(scores=previous + by_last.scores / (self.clock + 1))

    def forget(self, keys: np.ndarray) -> None:
        super().forget(keys)
        self.previous_request[keys] = 0
