"""What the DQNs know about a task: numbers that mean the same in every scenario."""

from typing import Any

import numpy as np

from edgefed.contracts import MICRO
from edgefed.policies.averages import Averages
from edgefed.policies.interface import Nearby, Site, View

# A floor of 0.004 is a plain mean for 250 slots; the faster ones follow drift and bursts.
OWN_STEP_FLOORS = (0.004, 0.02, 0.08, 0.3)
NEARBY_STEP_FLOORS = (0.004, 0.03, 0.2)
_UNCOVERED_STEP = 0.05
_PRIOR_REQUESTS = 0.3  # in the longest horizon, so that no rate's logarithm is infinite

# The columns of a row. Those before NEARBY_RATES need no word from the broker.
OWN_RATES = 0
SIZES = OWN_RATES + len(OWN_STEP_FLOORS)
REQUESTED, CACHED = SIZES + 3, SIZES + 4
NEARBY_RATES = SIZES + 5
ALONE, ONE_COPY, COPIES, ONLY_COPY, PRICE, OWN_SHARE, UNCOVERED, ALONE_SHARE, FEATURES = range(
    NEARBY_RATES + len(NEARBY_STEP_FLOORS), NEARBY_RATES + len(NEARBY_STEP_FLOORS) + 9
)


class Memory:
    """A node's record of its own demand and of what the broker says of its neighbours'.

    Each slot is `see`, any number of `describe`, then `hear`. Their work follows the rows and the
    broker's message, never the catalogue.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._own = Averages(site.keys, OWN_STEP_FLOORS)
        self._nearby = Averages(site.keys, NEARBY_STEP_FLOORS)
        self.copies = np.zeros(site.keys, np.uint8)  # for sale next door in the coming slot
        self.wanted = np.zeros(site.keys, np.uint8)  # by neighbours that lacked it, in the last
        self._heard_keys = np.empty(0, np.int64)
        self.uncovered_share = 0.0  # of neighbours' purchases and misses, the misses

    def forget(self, keys: np.ndarray) -> None:
        self._own.forget(keys)
        self._nearby.forget(keys)
        self.copies[keys] = self.wanted[keys] = 0

    def see(self, view: View) -> None:
        self._own.count(view.key, view.requests)

    def describe(
        self,
        key: np.ndarray,
        requests: np.ndarray,
        cached: np.ndarray,
        copies: np.ndarray,
        spare_columns: int = 0,
    ) -> np.ndarray:
        """The features [row, FEATURES] of any tasks, in view or not, and some columns of zeros."""
        neighbours, alone = max(self._site.neighbours, 1), copies == 0
        prior_rate = _PRIOR_REQUESTS * max(1 / self._own.slots, OWN_STEP_FLOORS[0])
        own, nearby = (np.log(each.read(key) + prior_rate) for each in (self._own, self._nearby))
        sizes = self._log_sizes(key % self._site.catalogue.kinds)
        # Each column is shifted and scaled to lie within a few units of zero.
        rows = np.zeros((len(key), FEATURES + spare_columns), np.float32)
        # The second horizon gives the level and the others how they differ from it. As levels,
        # all would look alike, and unlearning the noisy ones would take most of the training.
        rows[:, OWN_RATES:SIZES] = (own - own[:, 1:2]) / [1, 2, 3, 4]
        rows[:, NEARBY_RATES:ALONE] = (nearby - nearby[:, 1:2]) / [2, 3, 4]
        rows[:, OWN_RATES + 1] = 0.5 * (own[:, 1] + 1.0)
        rows[:, NEARBY_RATES + 1] = 0.5 * (nearby[:, 1] - np.log(neighbours) + 1.5)
        rows[:, SIZES:REQUESTED] = sizes[:, :3] / (1 + 0.25 * abs(sizes[:, :3]))
        rows[:, REQUESTED], rows[:, CACHED] = 0.25 * (requests > 0), 0.25 * cached
        rows[:, ALONE], rows[:, ONE_COPY] = alone, copies == 1
        rows[:, COPIES], rows[:, ONLY_COPY] = copies / neighbours, 0.25 * (alone & cached)
        rows[:, PRICE] = 0.5 * (np.where(alone, sizes[:, 4], sizes[:, 3]) + 2.5)
        share = own[:, 1] - nearby[:, 1] + np.log(neighbours)
        rows[:, OWN_SHARE], rows[:, UNCOVERED] = share, 2 * self.uncovered_share
        rows[:, ALONE_SHARE] = alone * (2 * share - 0.5).clip(-1, 1)
        return rows

    def _log_sizes(self, task: np.ndarray) -> np.ndarray:
        """[row, three sizes and two prices], centred on the paper's sizes."""
        site, catalogue = self._site, self._site.catalogue
        columns = [
            catalogue.result_bits[task] / 4e5,
            catalogue.cycles[task] / site.cpu_hz / 0.16,  # what matters is the time they take
            catalogue.input_bits[task] / 4e7,
            site.share_price[task] / MICRO,
            site.compute_price[task] / MICRO,
        ]
        logs: np.ndarray = np.log(np.stack(columns, axis=1) + 1e-6, dtype=np.float32)
        return logs

    def hear(self, view: View, nearby: Nearby) -> None:
        # `copies` still describes the slot that has just been played.
        self.copies[view.key] += view.cached
        unmet = nearby.wanted[self.copies[nearby.key] == 0].sum()
        uncovered = unmet / max(nearby.wanted.sum(), 1)
        for stale in (view.key, self._heard_keys):
            self.copies[stale] = self.wanted[stale] = 0
        self.copies[nearby.key], self.wanted[nearby.key] = nearby.copies, nearby.wanted
        self._heard_keys = nearby.key
        self._nearby.count(nearby.key, nearby.wanted)
        self.uncovered_share += _UNCOVERED_STEP * (uncovered - self.uncovered_share)

    def state_dict(self) -> dict[str, Any]:
        return {
            "own": self._own.state_dict(),
            "nearby": self._nearby.state_dict(),
            "heard_keys": self._heard_keys,
            "copies": self.copies[self._heard_keys],
            "wanted": self.wanted[self._heard_keys],
            "uncovered_share": self.uncovered_share,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._own.load_state_dict(state["own"])
        self._nearby.load_state_dict(state["nearby"])
        self.copies[self._heard_keys] = self.wanted[self._heard_keys] = 0
        self._heard_keys, self.uncovered_share = state["heard_keys"], state["uncovered_share"]
        self.copies[self._heard_keys] = state["copies"]
        self.wanted[self._heard_keys] = state["wanted"]
