"""Two behaviours that only this study needs."""

import numpy as np

from edgefed import Behaviour, Update
from edgefed.base.seeds import generator
from edgefed.base.storage import Arrays
from edgefed.federation.verified import CLIPPED_AT, parts_of

HONEST_SHARE = 0.3  # of the update's length: enough never to seem to pull against the others


class Withholds(Behaviour):
    """Sends an update that every rule drops. The node still trades and gets the global model."""

    def report(self, update: Update, received: Arrays) -> Update:
        update.contribution = float("nan")
        return update


class Stealthy(Behaviour):
    """An attack that knows `verified`. In each part of the model, it sends a little of what it
    learned and, up to the length at which updates are clipped, a random direction that all
    attackers share and keep from round to round."""

    def report(self, update: Update, received: Arrays) -> Update:
        for part, names in parts_of(received).items():
            rng = generator(self.site.scenario.seed, "poison", part)
            learned = {name: update.weights[name] - received[name] for name in names}
            poison = {name: rng.normal(size=received[name].shape) for name in names}
            scale = np.sqrt(CLIPPED_AT**2 - HONEST_SHARE**2) * _length(learned) / _length(poison)
            for name in names:
                step = HONEST_SHARE * learned[name] + scale * poison[name]
                update.weights[name] = (received[name] + step).astype(received[name].dtype)
        return update


def _length(arrays: Arrays) -> float:
    return float(
        np.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in arrays.values()))
    )
