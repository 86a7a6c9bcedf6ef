"""Rewards for one task: what a choice about it saves, all the node's other choices being equal."""

from typing import NamedTuple

import numpy as np

from edgefed.contracts import MICRO
from edgefed.market.messages import COMPUTED, JOINED
from edgefed.policies.congestion import AddedCosts, added_costs
from edgefed.policies.interface import Action, Result, Site, View


class Followed(NamedTuple):
    """Some tasks in one slot, whether or not they are in its view."""

    requests: np.ndarray
    cached: np.ndarray
    miss_cost: AddedCosts
    share_cost: np.ndarray


class Rewards:
    def __init__(self, site: Site) -> None:
        self._site = site

    def follow(self, keys: np.ndarray, view: View, result: Result) -> Followed:
        """Look up these keys. The view's other misses count towards the load."""
        listed = np.union1d(keys, view.key)
        wanted, in_view = listed.searchsorted(keys), listed.searchsorted(view.key)
        requests, cached, outcome = columns = np.zeros((3, len(listed)), np.int64)
        columns[:, in_view] = view.requests, view.cached, result.outcome
        replica, task = np.divmod(listed, self._site.catalogue.kinds)
        added = added_costs(self._site, replica, task, outcome == COMPUTED, outcome >= JOINED)
        miss_cost = AddedCosts(*(cost[wanted] for cost in added))
        share_cost = self._site.share_price[task[wanted]] / MICRO
        return Followed(requests[wanted], cached[wanted] > 0, miss_cost, share_cost)

    def miss_costs(
        self, view: View, action: Action, result: Result
    ) -> tuple[AddedCosts, np.ndarray]:
        """What each miss could be expected to add to the node's cost, and what it did add."""
        site, computed = self._site, result.outcome == COMPUTED
        sent = view.miss & action.offload
        estimate = added_costs(self._site, view.replica, view.task, computed, sent)
        # An order takes a share of the link whatever becomes of it, and so slows the others.
        weight = action.link_weight
        weight = sent * (
            np.sqrt(site.catalogue.input_bits[view.task]) if weight is None else weight
        )
        others_s, others_weight = (
            np.bincount(view.replica, column)[view.replica] - column
            for column in (result.transfer_s, weight)
        )
        delay_s = others_s * weight / np.maximum(others_weight, 1)
        own = np.where(computed, estimate.at_home, result.cost)
        return estimate, own + site.scenario.costs.per_transfer_s * delay_s
