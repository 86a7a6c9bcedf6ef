"""`formula`: keep what is expected to save the most for its size, here and next door."""

from typing import ClassVar

import numpy as np
from pydantic import Field
from scipy.special import expit

from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.congestion import costs_under_load, task_loads
from edgefed.policies.interface import Action, Policy, Result, Site, View
from edgefed.policies.packing import pack
from edgefed.policies.patience import Patience
from edgefed.policies.rates import Rates
from edgefed.policies.split import estimated_split

_TRAFFIC_STEP = 0.05  # of the running means of the node's whole traffic
_CREDIT_STEEPNESS = 6  # credit goes from a quarter to three quarters within ±18% of the bar
_BAR_DROP = 12  # the bar halves when 6% of what a node lacks is held by nobody
_ENTRY_POWER = 0.4  # a newcomer of ten times the mean size must be worth 2.5 times as much


class FormulaOptions(Settings):
    cached_bonus: float = Field(0.05, ge=0, le=10)  # added to the log saving of what is held
    patience: float = Field(0.7, ge=0, lt=1)  # see `Patience`
    home_share: float = Field(2.2, gt=0, le=1e6)  # see `Formula.home_credit`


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
        self.rates.count_own(view.key[view.requests > 0])
        copies = self.patience.copies(view, self.rng)
        alone = copies == 0
        own, nearby = self.rates.forecast(view.key)

        share_price = site.share_price[view.task] / MICRO
        spared = costs_under_load(site, view.task, *self.loads).cheaper - share_price
        # Negative for a result so large that buying it costs more than a miss: that counts in full.
        spared = np.minimum(self.home_credit(own, nearby) * spared, spared)
        saving = np.maximum(own * share_price + alone * (own + nearby) * spared, 1e-12)
        log_gain = self.correction(view, alone) + self.options.cached_bonus * view.cached

        bits = site.catalogue.result_bits[view.task]
        # A large newcomer evicts many results, which come back only one request at a time.
        size = np.maximum(bits * (len(bits) / max(bits.sum(), 1)), 1)
        worth = saving * np.exp(log_gain) / bits / size ** (_ENTRY_POWER * ~view.cached)
        keep = pack(view.starts, worth, bits, site.cache_bits)
        self.patience.note(view, keep, copies)
        # What is not packed may still fill a gap.
        return Action(np.where(keep, np.inf, worth), estimated_split(site, view))

    def correction(self, view: View, alone: np.ndarray) -> np.ndarray | float:
        """What a subclass adds to each row's log saving."""
        return 0.0

    def home_credit(self, own_rate: np.ndarray, nearby_rate: np.ndarray) -> np.ndarray:
        """How far a sole holder is credited with the misses that it spares, from 0 to 1.

        With full credit, each task would stay with whoever took it first. So credit goes to a node
        for which the task is `home_share` times as large a part of the traffic as for its
        neighbours. The bar drops as misses become common, since then no better home has room.
        """
        lacked, missed, lacked_nearby = self.traffic + 1e-3
        own_share = (own_rate / lacked) / (nearby_rate / lacked_nearby)
        log_bar = np.log(self.options.home_share) - _BAR_DROP * missed / lacked
        credit: np.ndarray = expit(_CREDIT_STEEPNESS * (np.log(own_share) - log_bar))
        return credit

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
