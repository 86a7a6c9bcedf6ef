"""Rules that choose who trains and turn their updates into one model."""

import copy
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np

from edgefed.base.errors import InputError, RunError
from edgefed.base.guard import blame
from edgefed.base.plugins import PluginKind, load_class
from edgefed.base.settings import Settings, validate
from edgefed.base.snapshot import Checkpointed
from edgefed.base.storage import Arrays
from edgefed.node.update import Update
from edgefed.scenario.training import Training

BUILT_IN = {
    "verified": "edgefed.federation.verified:Verified",
    "contribution": "edgefed.federation.aggregation:ByContribution",
    "fedavg": "edgefed.federation.aggregation:BySamples",
    "none": "edgefed.federation.aggregation:NoAggregation",
}

# The core does not depend on Flower, so the adapter is loaded only when a strategy is named.
_FLOWER_ADAPTER = "edgefed_server.flower_strategy:FlowerStrategy"


class RoundStart(NamedTuple):
    """What a rule is told of the round in hand."""

    number: int  # from 1
    model: Arrays  # the global model, read-only
    rng: np.random.Generator  # a stream of this round's own


class Assignment(NamedTuple):
    """What a node is sent."""

    weights: Arrays
    config: Mapping[str, Any] = MappingProxyType({})  # arrives as the policy's `round_config`


class Aggregate(NamedTuple):
    model: Arrays | None  # None leaves the model as it was
    shares: np.ndarray  # each update's weight, for the metrics
    dropped: Mapping[int, str] = MappingProxyType({})  # why any node's update was not used


class Aggregation(Checkpointed, ABC):
    """For a weighted mean, `shares` is all that a rule needs.

    Its updates are finite, of the model's shapes, and in node order. Attributes are checkpointed.
    """

    federated: ClassVar[bool] = True
    Options: ClassVar[type[Settings]] = Settings  # validates the scenario's [aggregation] section
    _not_checkpointed = ("training", "options")

    def __init__(self, training: Training, options: Any = None) -> None:
        self.training, self.options = training, options

    @property
    def culprit(self) -> type:
        """The class that messages name when the rule fails."""
        return type(self)

    def assign(self, start: RoundStart, nodes: Sequence[int]) -> dict[int, Assignment]:
        """Choose, from the nodes that are free, those that train the global model in this round."""
        count = self.training.participants
        if count is not None and count < len(nodes) and self.training.selection == "random":
            nodes = sorted(start.rng.choice(nodes, count, replace=False).tolist())
        return dict.fromkeys(nodes, Assignment(start.model))

    def aggregate(self, start: RoundStart, updates: Sequence[Update]) -> Aggregate:
        shares = checked_shares(self, self.shares(updates), len(updates))
        return Aggregate(self.combine(updates, shares), shares)

    @abstractmethod
    def shares(self, updates: Sequence[Update]) -> np.ndarray:
        """Each update's weight in the model. They sum to one."""

    def combine(self, updates: Sequence[Update], shares: np.ndarray) -> Arrays:
        """The weighted sum, in node order so that it is the same to the bit in every runtime."""
        model = {}
        for name, first in updates[0].weights.items():
            # Integers are averaged as differences, so that equal ones stay exact however large.
            origin = 0 if first.dtype.kind == "f" else first.astype(np.int64)
            summed = np.zeros(first.shape, np.float64)
            for update, share in zip(updates, shares, strict=True):
                summed += np.float64(share) * (update.weights[name] - origin)
            mean = summed if first.dtype.kind == "f" else origin + np.rint(summed).astype(np.int64)
            model[name] = as_type(mean, first.dtype)
        return model

    def uncapped_shares(self, updates: Sequence[Update]) -> np.ndarray | None:
        """The shares before any cap, so that the log can say who was capped."""
        return None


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


def checked_shares(rule: Aggregation, shares: Any, count: int) -> np.ndarray:
    checked = np.array(shares, np.float64)
    # A sum that is not a number fails the comparison too.
    if checked.shape != (count,) or not abs(checked.sum() - 1) < 1e-5:
        raise RunError(
            f"The aggregation rule {rule.culprit.__name__} gave the shares "
            f"{np.array2string(checked, precision=3, threshold=8)}. Give one finite share for each "
            f"of the {count} updates, and make them sum to one."
        )
    return checked


def as_type(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Convert, rounding to the nearest integer where `astype` alone would cut off."""
    rounds = dtype.kind != "f" and np.asarray(array).dtype.kind == "f"
    return np.array(np.rint(array) if rounds else array, dtype)


def load_aggregation(
    training: Training, options: Mapping[str, Any] = MappingProxyType({})
) -> Aggregation:
    """The rule that `training` names, given the scenario's [aggregation] section."""
    training, options = training.model_copy(deep=True), copy.deepcopy(dict(options))
    name = training.aggregation
    kind = load_class(PluginKind.AGGREGATION, name, BUILT_IN, object)
    with blame("aggregation rule", kind):
        if issubclass(kind, Aggregation):
            checked = validate(kind.Options, options, f"[aggregation], for {name}")
            return kind(training, checked) if kind.Options.model_fields else kind(training)
        if hasattr(kind, "aggregate_train"):
            return pkgutil.resolve_name(_FLOWER_ADAPTER)(training, kind, options)
    raise InputError(
        f"The aggregation rule '{name}' must be a subclass of edgefed.Aggregation, or of a "
        "strategy in flwr.serverapp.strategy."
    )
