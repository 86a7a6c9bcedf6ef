"""`greedy`: keep whatever saves this node the most for its size."""

import numpy as np
from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.averages import Averages
from edgefed.policies.interface import Action, Policy, Site, View
from edgefed.policies.split import estimated_split


class GreedyOptions(Settings):
    miss_surcharge: float = Field(0.3, ge=0)  # what a miss costs beyond its base price
    cached_bonus: float = Field(0.1, ge=0)
    step_floor: float | None = Field(None, ge=0, le=1)  # default: 0.02 under drift, else 0


class Greedy(Policy):
    Options = GreedyOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        floor = self.options.step_floor
        if floor is None:
            floor = 0.02 if site.demand.drifts else 0.0
        self.request_rate = Averages(site.keys, [floor])

    def forecast(self, view: View) -> np.ndarray:
        """Each row's chance of being requested in the next slot. Called once a slot."""
        return self.request_rate.add(view.key, view.requests > 0)[:, 0]

    def act(self, view: View) -> Action:
        site, task = self.site, view.task
        rate = self.forecast(view)
        miss_cost = site.compute_price[task] / MICRO + self.options.miss_surcharge
        saving = np.where(view.copies, site.share_price[task] / MICRO, miss_cost)
        bonus = 1 + self.options.cached_bonus * view.cached
        scores = rate * saving * bonus / site.catalogue.result_bits[task]
        return Action(scores, estimated_split(site, view))

    def forget(self, keys: np.ndarray) -> None:
        self.request_rate.forget(keys)
