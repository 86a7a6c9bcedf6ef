"""Rules that turn the nodes' updates into one model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from edgefed.base.plugins import PluginKind, load_class
from edgefed.base.storage import Arrays
from edgefed.node.update import Update
from edgefed.scenario.training import Training

BUILT_IN = {
    "contribution": "edgefed.federation.aggregation:ByContribution",
    "fedavg": "edgefed.federation.aggregation:BySamples",
    "none": "edgefed.federation.aggregation:NoAggregation",
}


class Aggregation(ABC):
    """A rule without memory. Its updates are finite, of the right shapes, and in node order."""

    federated: ClassVar[bool] = True

    def __init__(self, training: Training) -> None:
        self.training = training

    @abstractmethod
    def shares(self, updates: Sequence[Update]) -> np.ndarray:
        """Each update's weight in the model. They sum to one."""

    def combine(self, updates: Sequence[Update], shares: np.ndarray) -> Arrays:
        """The weighted sum, in node order so that it is the same to the bit in every runtime."""
        model = {}
        for name, first in updates[0].weights.items():
            summed = np.zeros(first.shape, np.float64)
            for update, share in zip(updates, shares, strict=True):
                summed += np.float64(share) * update.weights[name]
            model[name] = summed.astype(first.dtype)
        return model

    def uncapped_shares(self, updates: Sequence[Update]) -> np.ndarray:
        """The shares before any cap, so that the log can say who was capped."""
        return self.shares(updates)


class ByContribution(Aggregation):
    """Eqs. 28 and 29, with a cap because contributions are self-reported."""

    def uncapped_shares(self, updates: Sequence[Update]) -> np.ndarray:
        return proportional([update.contribution for update in updates])

    def shares(self, updates: Sequence[Update]) -> np.ndarray:
        return capped(self.uncapped_shares(updates), self.training.weight_cap_shares / len(updates))


class BySamples(ByContribution):
    """FedAvg, Eqs. 26 and 27. Sample counts are self-reported too."""

    def uncapped_shares(self, updates: Sequence[Update]) -> np.ndarray:
        return proportional([update.samples for update in updates])


class NoAggregation(Aggregation):
    """Every node keeps its own model."""

    federated = False

    def shares(self, updates: Sequence[Update]) -> np.ndarray:
        return np.zeros(len(updates))


def proportional(claims: Sequence[float]) -> np.ndarray:
    """Shares in proportion to the claims. Negative ones count as zero; all zero means equal."""
    positive = np.maximum(np.array(claims, np.float64), 0.0)
    # Scaled first, so that huge claims cannot overflow their sum.
    scaled = positive / positive.max() if positive.any() else np.ones(len(claims))
    return scaled / scaled.sum()


def capped(shares: np.ndarray, cap: float) -> np.ndarray:
    """Pass whatever exceeds the cap equally to the shares under it, until none exceeds it."""
    shares = shares.copy()
    while (excess := np.maximum(shares - cap, 0.0).sum()) > 0:
        under = shares < cap
        shares[~under] = cap
        shares[under] += excess / max(under.sum(), 1)
    return shares


def load_aggregation(training: Training) -> Aggregation:
    return load_class(PluginKind.AGGREGATION, training.aggregation, BUILT_IN, Aggregation)(training)
