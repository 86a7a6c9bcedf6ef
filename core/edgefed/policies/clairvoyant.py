"""`clairvoyant`: caching with every future request known. A reference, not a proven bound."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.interface import Action, Policy, Site, View
from edgefed.policies.packing import pack
from edgefed.policies.split import estimated_split
from edgefed.world import World

# Added to every stay: room that comes free is not put to good use at once.
_PADDING_SLOTS = 1


class ClairvoyantOptions(Settings):
    miss_surcharge: float = Field(0.1, ge=0)  # what a miss costs beyond its base price
    lookahead: int = Field(4, ge=1, le=1000)  # how many of a task's coming slots with a request


class Clairvoyant(Policy):
    """Keeps the highest future saving per bit and slot, over the best length of stay.

    Nodes choose in turn, each seeing what those before it have just chosen.
    """

    centralised = True
    Options = ClairvoyantOptions
    _held: np.ndarray  # bool [node, key], shared by the team
    _sellers: np.ndarray

    @classmethod
    def team(cls, sites: Sequence[Site], world: World) -> list[Self]:
        team = [cls(site) for site in sites]
        requests = {site.node: _future_requests(world, site) for site in sites}
        held = np.zeros((world.nodes, sites[0].keys), np.bool_)
        for policy in team:
            node = policy.site.node
            neighbours = np.intersect1d(world.topology.neighbours[node], list(requests))
            policy._foresee(requests[node], [requests[other] for other in neighbours])
            policy._held = held
            policy._sellers = np.setdiff1d(neighbours, world.scenario.market.refusing)
        return team

    def _foresee(self, own: np.ndarray, nearby: list[np.ndarray]) -> None:
        # The last moment belongs to no task, so that looking ahead never runs off the end.
        moments = np.concatenate([own, *nearby, [np.iinfo(np.int64).max]])
        self._moments, self._askers = np.unique(moments, return_counts=True)
        self._asked_here = np.isin(self._moments, own)

    def act(self, view: View) -> Action:
        site, slots = self.site, self.site.scenario.evaluation.slots
        now = view.key * slots + view.slot
        coming = self._moments.searchsorted(now, "right")[:, None] + range(self.options.lookahead)
        coming = coming.clip(max=len(self._moments) - 1)  # [row, lookahead]
        stay_slots = self._moments[coming] - now[:, None]

        share_price = site.share_price[view.task] / MICRO
        miss_cost = site.compute_price[view.task] / MICRO + self.options.miss_surcharge
        alone = ~self._held[self._sellers[:, None], view.key].any(axis=0)
        saved = self._asked_here[coming] * share_price[:, None]
        saved += self._askers[coming] * (alone * (miss_cost - share_price))[:, None]
        saved *= stay_slots < slots - view.slot  # later moments are those of the next task
        bits = site.catalogue.result_bits[view.task]
        saving = (saved.cumsum(axis=1) / (stay_slots + _PADDING_SLOTS)).max(axis=1)
        worth = np.maximum(saving, 1e-12) / bits

        keep = pack(view.replica, worth, bits, site.cache_bits)
        self._held[site.node, view.key] = keep
        return Action(np.where(keep, 1.0, -np.inf), estimated_split(site, view))


def _future_requests(world: World, site: Site) -> np.ndarray:
    """A node's requests as distinct moments: key × slots + slot."""
    slots, moments = site.scenario.evaluation.slots, []
    demand = world.demand(site.node, "evaluate", site.replicas)
    for slot in range(slots):
        starts, tasks = demand.draw(slot)[:2]
        replica = np.repeat(np.arange(site.replicas), np.diff(starts))
        moments.append((replica * site.catalogue.kinds + tasks) * slots + slot)
    return np.unique(np.concatenate(moments))
