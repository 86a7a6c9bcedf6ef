"""How often each task is requested here and next door, as running means over several horizons."""

import math

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.policies.interface import Nearby
from edgefed.policies.plain_state import PlainState

HORIZONS_SLOTS = np.array([4.0, 14.0, 50.0, 400.0])
HORIZONS = len(HORIZONS_SLOTS)
OWN, NEARBY = 0, 1

# Added to the longest horizon's count, so that no task's rate is zero.
_PRIOR_REQUESTS = 0.3
_KEPT_EACH_SLOT = np.exp(-1 / HORIZONS_SLOTS)
_MIX_STEP_PER_REQUEST, _LONGEST_MIX_STEP = 0.02, 1.5
_LEAST_MIX_WEIGHT = 1e-3  # from which a horizon can come back when the demand changes


class Rates(PlainState):
    """Each slot is `count_own`, any number of `forecast`, then `end_slot`.

    A node hears of its neighbours' requests a slot late, and counts them when it hears. The work
    follows the tasks that are asked about, never the catalogue.
    """

    def __init__(self, keys: int) -> None:
        self.slot, self.started_after = 1, 0
        self.counts = np.zeros((keys, 2, HORIZONS), np.float32)  # faded up to `heard_at`
        self.heard_at = np.zeros(keys, np.int32)  # the slot of the last request; 0 if none
        self.spans = np.ones(HORIZONS)  # the counts of a task that was requested in every slot
        self.mix = np.full(HORIZONS, 1 / HORIZONS)  # each horizon's weight in a forecast

    def count_own(self, keys: np.ndarray, requests: np.ndarray) -> None:
        """Take in a view's rows. A task counts once, however many users asked for it."""
        slopes = np.zeros(HORIZONS)
        _adapt_mix(
            self.mix, slopes, keys, requests, self.counts, self.heard_at, self.spans, self.slot
        )
        _count(keys, np.minimum(requests, 1), OWN, self.counts, self.heard_at, self.slot)

    def end_slot(self, nearby: Nearby) -> None:
        self.slot += 1
        self.spans = self.spans * _KEPT_EACH_SLOT + 1
        _count(nearby.key, nearby.wanted, NEARBY, self.counts, self.heard_at, self.slot)

    def forecast(self, keys: np.ndarray) -> np.ndarray:
        """Requests a slot [source, key]."""
        rates = np.zeros((2, len(keys)))
        _forecast(rates, self.mix, keys, self.counts, self.heard_at, self.spans, self.slot)
        return rates

    def forget(self, keys: np.ndarray) -> None:
        self.counts[keys] = self.heard_at[keys] = 0

    def restart(self) -> None:
        """Once every key is forgotten, take rates over the coming slots alone."""
        self.spans, self.started_after = np.ones(HORIZONS), self.slot - 1


@compiled
def _count(
    keys: np.ndarray,
    askers: np.ndarray,
    source: int,
    counts: np.ndarray,
    heard_at: np.ndarray,
    slot: int,
) -> None:
    for i, key in enumerate(keys):
        if askers[i]:
            for h in range(HORIZONS):
                kept = math.exp((heard_at[key] - slot) / HORIZONS_SLOTS[h])
                counts[key, OWN, h] *= kept
                counts[key, NEARBY, h] *= kept
                counts[key, source, h] += askers[i]
            heard_at[key] = slot


@compiled
def faded_count(count: float, horizon: int, quiet_slots: float) -> float:
    """A count after that many slots without a request. Over its horizon's span, it is a rate."""
    prior = _PRIOR_REQUESTS if horizon == HORIZONS - 1 else 0.0
    return count * math.exp(-quiet_slots / HORIZONS_SLOTS[horizon]) + prior


@compiled
def _forecast(
    rates: np.ndarray,  # zeros, filled in
    mix: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    heard_at: np.ndarray,
    spans: np.ndarray,
    slot: int,
) -> None:
    for i, key in enumerate(keys):
        for h in range(HORIZONS):
            for source in range(2):
                count = faded_count(counts[key, source, h], h, float(slot - heard_at[key]))
                rates[source, i] += mix[h] * count / spans[h]


@compiled
def _adapt_mix(
    mix: np.ndarray,
    slopes: np.ndarray,  # zeros, as scratch
    keys: np.ndarray,
    requests: np.ndarray,
    counts: np.ndarray,
    heard_at: np.ndarray,
    spans: np.ndarray,
    slot: int,
) -> None:
    """Shift weight to the horizons that gave the highest own rates to the tasks now requested.

    This is an exponentiated gradient step on the likelihood of the forecast.
    """
    tasks = 0
    for i, key in enumerate(keys):
        # No horizon foresees a task's first request.
        if requests[i] and counts[key, OWN, HORIZONS - 1] > 0:
            tasks, forecast, quiet_slots = tasks + 1, 0.0, float(slot - heard_at[key])
            for h in range(HORIZONS):
                forecast += mix[h] * faded_count(counts[key, OWN, h], h, quiet_slots) / spans[h]
            for h in range(HORIZONS):
                rate = faded_count(counts[key, OWN, h], h, quiet_slots) / spans[h]
                slopes[h] += rate / forecast - 1
    step, total = min(_MIX_STEP_PER_REQUEST, _LONGEST_MIX_STEP / max(tasks, 1)), 0.0
    for h in range(HORIZONS):
        mix[h] = max(mix[h] * math.exp(min(step * slopes[h], 1.0)), _LEAST_MIX_WEIGHT)
        total += mix[h]
    for h in range(HORIZONS):
        mix[h] /= total
