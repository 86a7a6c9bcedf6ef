"""How often each task is requested here and next door, as running means over several horizons."""

import numpy as np

from edgefed.policies.checkpointed import Checkpointed
from edgefed.policies.interface import Nearby

HORIZONS_SLOTS = np.array([4.0, 14.0, 50.0, 400.0], np.float32)
OWN, NEARBY = 0, 1

# Added to the longest horizon, so that a task that was never requested has a rate above zero.
_PRIOR_REQUESTS = np.array([0, 0, 0, 0.3], np.float32)
_MIX_STEP_PER_REQUEST, _LONGEST_MIX_STEP = 0.02, 1.5
_LEAST_MIX_WEIGHT = 1e-3  # from which a horizon can come back when the demand changes


def faded(counts: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Counts [..., source, horizon] after some slots [...] without a request."""
    return counts * np.exp(slots.astype(np.float32)[..., None, None] / -HORIZONS_SLOTS)


class Rates(Checkpointed):
    """Each slot is `count_own`, any number of readings, then `end_slot`.

    A node hears of its neighbours' requests a slot late, and counts them when it hears. The work
    follows the tasks that are asked about, never the catalogue.
    """

    def __init__(self, keys: int) -> None:
        self.slot = 1
        self.counts = np.zeros((keys, 2, len(HORIZONS_SLOTS)), np.float32)  # as of `heard_at`
        self.heard_at = np.zeros(keys, np.int32)  # the slot of the last request; 0 if none
        self.mix = np.full(len(HORIZONS_SLOTS), 1 / len(HORIZONS_SLOTS), np.float32)

    def count_own(self, keys: np.ndarray) -> None:
        """These distinct keys were requested here."""
        counts = self.current(keys)
        self._adapt_mix(counts[:, OWN])
        counts[:, OWN] += 1
        self.counts[keys], self.heard_at[keys] = counts, self.slot

    def end_slot(self, nearby: Nearby) -> None:
        self.slot += 1
        wanted = np.flatnonzero(nearby.wanted)
        keys = nearby.key[wanted]
        counts = self.current(keys)
        counts[:, NEARBY] += nearby.wanted[wanted, None]
        self.counts[keys], self.heard_at[keys] = counts, self.slot

    def current(self, keys: np.ndarray) -> np.ndarray:
        """The faded counts [key, source, horizon]."""
        return faded(self.counts.take(keys, axis=0), self.slot - self.heard_at[keys])

    def per_slot(self, counts: np.ndarray) -> np.ndarray:
        """Counts [..., horizon] as rates. Until a horizon has passed, that is nearly a mean."""
        slots = np.expm1(-self.slot / HORIZONS_SLOTS) / np.expm1(-1 / HORIZONS_SLOTS)
        rates: np.ndarray = (counts + _PRIOR_REQUESTS) / slots
        return rates

    def mixed(self, rates: np.ndarray) -> np.ndarray:
        """One forecast from rates [..., horizon]. BLAS would round by how they lie in memory."""
        forecast: np.ndarray = np.einsum("...h,h->...", rates, self.mix)
        return forecast

    def forget(self, keys: np.ndarray) -> None:
        self.counts[keys] = self.heard_at[keys] = 0

    def _adapt_mix(self, counts: np.ndarray) -> None:
        """Shift weight to the horizons that gave these requests the highest rates.

        This is an exponentiated gradient step on the likelihood of the mixed rate.
        """
        rates = self.per_slot(counts[counts[:, -1] > 0])  # no horizon foresees a new task
        if len(rates):
            gain = (rates / self.mixed(rates)[:, None]).mean(axis=0) - 1
            step = min(_MIX_STEP_PER_REQUEST * len(rates), _LONGEST_MIX_STEP)
            mix = np.maximum(self.mix * np.exp(np.minimum(step * gain, 1)), _LEAST_MIX_WEIGHT)
            self.mix = mix / mix.sum()
