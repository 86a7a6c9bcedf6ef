"""Rewards for one task: what a choice about it saves, all the node's other choices being equal."""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import MICRO
from edgefed.market.messages import COMPUTED, JOINED
from edgefed.policies.congestion import AddedCosts, Congestion
from edgefed.policies.interface import Action, Result, Site, View


class Followed(NamedTuple):
    """Some tasks in one slot, whether or not they are in its view."""

    requests: np.ndarray
    cached: np.ndarray
    miss_cost: AddedCosts
    share_cost: np.ndarray


class Rewards:
    def __init__(self, site: Site) -> None:
        self._site, self.congestion = site, Congestion(site)
        self._share_cost = site.share_price / MICRO

    def base_cost(self, keys: np.ndarray, copies: np.ndarray) -> np.ndarray:
        """The price of going without each task, from a seller with no interest in it."""
        site, task = self._site, keys % self._site.catalogue.kinds
        return np.where(copies, site.share_price[task], site.compute_price[task]) / MICRO

    def follow(self, keys: np.ndarray, view: View, result: Result) -> Followed:
        """Look up these keys, which must be in rising order."""
        requests, cached, *rows = _follow(
            keys, self._site.catalogue.kinds, view.key, view.requests, view.cached, result.outcome
        )
        miss_cost = AddedCosts(*(cost[: len(keys)] for cost in self.congestion.added_costs(*rows)))
        return Followed(requests, cached, miss_cost, self._share_cost[rows[1][: len(keys)]])

    def miss_costs(
        self, view: View, action: Action, result: Result
    ) -> tuple[AddedCosts, np.ndarray]:
        """What each miss could be expected to add to the node's cost, and what it did add."""
        site, computed = self._site, result.outcome == COMPUTED
        sent = view.miss & action.offload
        estimate = self.congestion.added_costs(view.replica, view.task, computed, sent)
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


@compiled
def holding_rewards(
    requests: np.ndarray,
    miss_cost: np.ndarray,
    share_cost: np.ndarray,
    copies: np.ndarray,  # for sale next door
    wanted: np.ndarray,  # neighbours that were asked for it and lacked it
    credit: np.ndarray,  # 0 to 1: how much the misses that a sole holder spares count
) -> np.ndarray:
    """What holding each task saved in this slot, or would have."""
    saved: np.ndarray = (requests > 0) * share_cost
    for i in np.flatnonzero(copies == 0):
        misses = (requests[i] > 0) + wanted[i]
        spared = miss_cost[i] - share_cost[i]
        if spared >= 0:
            saved[i] += credit[i] * misses * spared
        else:  # a result so large that buying it costs more than a miss
            saved[i] = max(saved[i] + misses * spared, 0)
    return saved


@compiled
def _follow(
    keys: np.ndarray,
    kinds: int,
    view_keys: np.ndarray,
    view_requests: np.ndarray,
    view_cached: np.ndarray,
    outcome: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The keys' requests and cache flags; then replica, task, computed and sent for the keys,
    followed by the view's other misses, whose load counts too."""
    requests, cached = np.zeros(len(keys), np.int64), np.zeros(len(keys), np.bool_)
    listed = np.concatenate((keys, view_keys))
    outcomes = np.zeros(len(listed), np.uint8)
    i, count = 0, len(keys)
    for row, key in enumerate(view_keys):
        while i < len(keys) and keys[i] < key:
            i += 1
        if i < len(keys) and keys[i] == key:
            requests[i], cached[i], outcomes[i] = view_requests[row], view_cached[row], outcome[row]
        elif outcome[row] == COMPUTED or outcome[row] >= JOINED:
            listed[count], outcomes[count] = key, outcome[row]
            count += 1
    listed, outcomes = listed[:count], outcomes[:count]
    replica = listed // kinds
    return (
        requests,
        cached,
        replica,
        listed - replica * kinds,
        outcomes == COMPUTED,
        outcomes >= JOINED,
    )
