"""`formula`: keep what is expected to save the most for its size, here and next door."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from edgefed.base.compiled import compiled
from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.congestion import costs_under_load, task_loads
from edgefed.policies.interface import Action, Policy, Result, Site, View
from edgefed.policies.packing import pack
from edgefed.policies.patience import Patience
from edgefed.policies.rates import NEARBY, OWN, Rates
from edgefed.policies.split import estimated_split

_TRAFFIC_STEP = 0.05  # of the running means of the node's whole traffic
_CREDIT_STEEPNESS = 6  # credit goes from a quarter to three quarters within ±18% of the bar
_BAR_DROP = 12  # the bar halves when 6% of what a node lacks is held by nobody
_ENTRY_POWER = 0.4  # a newcomer of ten times the mean size must be worth 2.5 times as much


class FormulaOptions(Settings):
    cached_bonus: float = Field(0.05, ge=0, le=10)  # added to the log saving of what is held
    patience: float = Field(0.7, ge=0, lt=1)  # see `Patience`
    home_share: float = Field(2.2, gt=0, le=1e6)  # see `Formula._home_bar`


class Formula(Policy):
    """A slot's expected saving is own rate × share price, and if no neighbour holds the result,
    also credit × (own rate + neighbours' rate) × (miss cost − share price)."""

    Options: ClassVar[type[Settings]] = FormulaOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.rates = Rates(site.keys)
        self.patience = Patience(site, self.options.patience)
        self.loads = np.zeros(2)  # running means of the misses' loads on the CPU and the link
        # Running means of the tasks a slot that it lacked, that it missed, and that its
        # neighbours lacked.
        self.traffic = np.zeros(3)

    def act(self, view: View) -> Action:
        site = self.site
        self.rates.count_own(view.key, view.requests)
        copies = self.patience.copies(view, self.rng)
        alone = copies == 0

        saving = np.empty(len(alone))
        miss_cost = costs_under_load(site, view.task, *self.loads).cheaper
        _expect_savings(
            saving, alone, self.rates.forecast(view.key), site.share_price[view.task], miss_cost,
            self._home_bar(),
        )  # fmt: skip
        log_gain = self.correction(view, alone) + self.options.cached_bonus * view.cached

        bits = site.catalogue.result_bits[view.task]
        worth = saving * np.exp(log_gain) / bits
        _burden_large_newcomers(worth, bits, view.cached)
        keep = pack(view.replica, worth, bits, site.cache_bits)
        self.patience.note(view, keep, copies)
        # Results that were not chosen keep their worth, so the node can use any room left over.
        return Action(np.where(keep, np.inf, worth), estimated_split(site, view))

    def correction(self, view: View, alone: np.ndarray) -> np.ndarray | float:
        """What a subclass adds to each row's log saving."""
        return 0.0

    def _home_bar(self) -> float:
        """The ratio of own rate to the neighbours' at which a sole holder gets half its credit.

        With full credit, each task would stay with whoever took it first. So credit goes to a node
        for which the task is `home_share` times as large a part of the traffic as for its
        neighbours. The bar drops as misses become common, since then no better home has room.
        """
        lacked, missed, lacked_nearby = (self.traffic + 1e-3).tolist()
        bar: float = self.options.home_share * math.exp(-_BAR_DROP * missed / lacked)
        return bar * lacked / lacked_nearby

    def observe(self, view: View, action: Action, result: Result) -> None:
        self.rates.end_slot(result.nearby)
        assert action.offload is not None
        sent, loads = action.offload[view.miss], np.zeros(2)
        if len(sent):
            cpu, link = task_loads(self.site, view.task[view.miss])
            loads[:] = np.bincount(sent, np.where(sent, link, cpu), 2) / self.site.replicas
        self.loads += _TRAFFIC_STEP * (loads - self.loads)
        traffic = np.array([np.count_nonzero(~view.cached), len(sent), result.nearby.wanted.sum()])
        self.traffic += _TRAFFIC_STEP * (traffic - self.traffic)

    def forget(self, keys: np.ndarray) -> None:
        self.rates.forget(keys)
        self.patience.forget(keys)


@compiled
def _expect_savings(
    saving: np.ndarray,  # [row], filled in
    alone: np.ndarray,
    rates: np.ndarray,  # [source, row]
    share_price_micro: np.ndarray,
    miss_cost: np.ndarray,
    home_bar: float,
) -> None:
    for i in range(len(saving)):
        own, nearby, share_price = rates[OWN, i], rates[NEARBY, i], share_price_micro[i] / MICRO
        saving[i] = own * share_price
        if alone[i]:
            credit = 1 / (1 + (home_bar * nearby / own) ** _CREDIT_STEEPNESS)
            spared = miss_cost[i] - share_price
            # It is negative if buying costs more than a miss, and then it counts in full.
            saving[i] += (own + nearby) * min(credit * spared, spared)
        saving[i] = max(saving[i], 1e-12)


@compiled
def _burden_large_newcomers(worth: np.ndarray, bits: np.ndarray, cached: np.ndarray) -> None:
    """A large newcomer evicts many results, which come back only one request at a time."""
    mean_bits = 0.0
    for each in bits:
        mean_bits += each / len(bits)
    for i in range(len(worth)):
        if not cached[i] and bits[i] > mean_bits:
            worth[i] /= (bits[i] / mean_bits) ** _ENTRY_POWER
