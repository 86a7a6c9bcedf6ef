"""From the nodes' updates to the next model: choosing, screening, waiting and aggregating."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from edgefed.base.errors import RunError
from edgefed.base.guard import blame, read_only
from edgefed.base.seeds import generator, libraries_left_as_found, seed_libraries
from edgefed.base.snapshot import can_snapshot
from edgefed.base.storage import Arrays
from edgefed.federation.aggregation import (
    Aggregate,
    Assignment,
    RoundStart,
    as_type,
    checked_shares,
    load_aggregation,
)
from edgefed.federation.models import Models, layout
from edgefed.node.update import Update
from edgefed.scenario import Scenario
from edgefed.scenario.nodes import settings_of

T = TypeVar("T")


@dataclass
class Waiting:
    """A sound update that is on its way, or in the buffer."""

    node: int
    weights: Arrays  # without the personal layers
    claims: dict[str, Any]  # the other fields of its Update
    due_round: int
    started_from: Arrays
    version: int  # how many aggregations had made that model


@dataclass
class Taken:
    """What became of one round's updates."""

    shares: dict[int, float] = field(default_factory=dict)
    events: list[dict[str, Any]] = field(default_factory=list)
    used_any: bool = False

    def note(self, event: str, node: int, cause: str) -> None:
        self.events.append({"event": event, "node": node, "cause": cause})


class Aggregator:
    """Holds the models and runs the scenario's rule. Each round is `assign`, then `take`."""

    def __init__(self, scenario: Scenario, model: Arrays) -> None:
        self._scenario = scenario
        with libraries_left_as_found():
            seed_libraries(scenario.seed, "new rule")
            self._rule = load_aggregation(scenario.training, scenario.aggregation)
        self.models = Models(scenario, model)
        self.version = 0
        self._waiting: list[Waiting] = []
        self._assigned: dict[int, Assignment] = {}
        self._lost_state: list[str] = []
        self._labels: tuple[str | int, ...] = ()
        self._team_size = scenario.network.nodes

    def assign(self, number: int, nodes: Iterable[int]) -> dict[int, Assignment]:
        """What to send to each node that is to return an update. The others only trade."""
        models, busy = self.models, {each.node for each in self._waiting}
        learners = [node for node in sorted(nodes) if models.of(node)]
        team = [node for node in learners if self._federates(node)]
        free = [node for node in team if node not in busy]
        self._team_size = len(team)
        self._assigned = {n: Assignment(models.of(n)) for n in learners if not self._federates(n)}
        start = self._start(number, "assign")
        chosen = self._call(self._rule.assign, start, list(free)) if free else {}
        if not (isinstance(chosen, Mapping) and chosen.keys() <= set(free)):
            raise self._wrong("assign must return a dictionary whose keys are among its nodes")
        for node, assignment in chosen.items():
            if not isinstance(assignment, Assignment):
                raise self._wrong("assign must give each node an edgefed.Assignment")
            weights, config = assignment.weights, self._checked_config(assignment.config)
            weights = models.shared if weights is start.model else self._checked_model(weights)
            self._assigned[int(node)] = Assignment(models.cut_for(node, weights), config)
        return self._assigned

    def take(self, number: int, updates: Iterable[Update]) -> Taken:
        taken = Taken()
        for name in self._lost_state:
            cause = f"the rule's '{name}' cannot be checkpointed, so it started afresh"
            taken.events.append({"event": "state lost", "cause": cause})
        self._lost_state = []
        for update in updates:
            if update.node in self._assigned:
                self._receive(number, update, taken)
        if arrived := self._arrivals(number, taken):
            self._aggregate(number, arrived, taken)
        return taken

    def state(self) -> dict[str, Any]:
        rule = self._call(self._rule.state)
        lost = [name for name, value in rule.items() if not can_snapshot(value)]
        return {
            "model": self.models.as_file(),
            "version": self.version,
            "waiting": [vars(each) for each in self._waiting],
            "rule": {name: value for name, value in rule.items() if name not in lost},
            "lost": [name for name in lost if not callable(rule[name])],
        }

    def load_state(self, state: Mapping[str, Any]) -> None:
        """A checkpoint of release 0.2.0 has only the model."""
        self.models, self.version = Models(self._scenario, state["model"]), state.get("version", 0)
        if self.models.own and not self._rule.federated:
            for node in range(self._scenario.network.nodes):
                if self.models.federates(node):
                    self.models.own.setdefault(node, self.models.shared)
        self._waiting = [Waiting(**each) for each in state.get("waiting", [])]
        self._lost_state = state.get("lost", [])
        self._call(self._rule.load_state, state.get("rule", {}))

    def _federates(self, node: int) -> bool:
        return self._rule.federated and self.models.federates(node)

    def _receive(self, number: int, update: Update, taken: Taken) -> None:
        node, sent, models = update.node, self._assigned[update.node].weights, self.models
        if fault := _fault(update, sent):
            taken.note("update dropped", node, fault)
        elif not self._federates(node):
            models.keep_own(node, update.weights)
            taken.used_any = True
        else:
            models.keep_personal(node, update.weights)
            names = "contribution", "samples", "samples_seen", "extras"
            claims = {name: getattr(update, name) for name in names}
            # It takes slowness × slots_per_round slots, and is used when that slot's round ends.
            due_round = number - 1 + math.ceil(settings_of(self._scenario.nodes, node).slowness)
            weights, start = (models.shared_part(node, each) for each in (update.weights, sent))
            if weights:
                self._waiting.append(Waiting(node, weights, claims, due_round, start, self.version))

    def _arrivals(self, number: int, taken: Taken) -> list[Waiting]:
        """The updates to aggregate now, in node order: none, until the buffer is full."""
        training, arrived = self._scenario.training, []
        for each in [each for each in self._waiting if each.due_round <= number]:
            staleness = self.version - each.version
            if training.max_staleness is None or staleness <= training.max_staleness:
                arrived.append(each)
            else:
                taken.note("update dropped", each.node, f"it was {staleness} aggregations old")
        self._waiting = [each for each in self._waiting if each.due_round > number]
        if len(arrived) < min(training.buffer, self._team_size):
            self._waiting += arrived
            return []
        arrived.sort(key=lambda each: each.node)
        return arrived[: training.participants] if training.selection == "first" else arrived

    def _aggregate(self, number: int, arrived: Sequence[Waiting], taken: Taken) -> None:
        weights = self.models.widened([self._rebased(each) for each in arrived])
        updates = [
            Update(each.node, {name: x.copy() for name, x in own.items()}, **each.claims)
            for each, own in zip(arrived, weights, strict=True)
        ]
        for update, each in zip(updates, arrived, strict=True):
            update.staleness, update.extras = self.version - each.version, dict(update.extras)
        result = self._call(self._rule.aggregate, self._start(number, "aggregate"), updates)
        if not isinstance(result, Aggregate):
            raise self._wrong("aggregate must return edgefed.Aggregate(model, shares)")
        for node, cause in result.dropped.items():
            taken.note("update dropped", int(node), str(cause))
        if result.model is None:
            return
        shares = checked_shares(self._rule, result.shares, len(arrived))
        claims = self._call(self._rule.uncapped_shares, updates)
        for place, (each, share) in enumerate(zip(arrived, shares.tolist(), strict=True)):
            taken.shares[each.node] = share
            if (
                claims is not None
                and each.node not in result.dropped
                and claims[place] > share + 1e-12
            ):
                cause = f"its weight of {claims[place]:.3f} was cut to {share:.3f}"
                taken.note("weight capped", each.node, cause)
        self.models.publish(self._checked_model(result.model))
        self.version += 1
        taken.used_any = True

    def _rebased(self, late: Waiting) -> Arrays:
        """What a late update learned, added to today's model and shortened by its staleness.

        This is the weighting of *Federated Learning with Buffered Asynchronous Aggregation*.
        """
        if late.version == self.version:
            return late.weights
        factor = (1 + self.version - late.version) ** -self._scenario.training.staleness_exponent
        now, before = self.models.of(late.node), late.started_from
        return {
            name: as_type(now[name] + factor * (x.astype(np.float64) - before[name]), x.dtype)
            for name, x in late.weights.items()
        }

    def _start(self, number: int, step: str) -> RoundStart:
        self._labels = "aggregation", step, number
        rng = generator(self._scenario.seed, *self._labels)
        return RoundStart(number, read_only(self.models.shared), rng)

    def _call(self, method: Callable[..., T], *arguments: object) -> T:
        with libraries_left_as_found(), blame("aggregation rule", self._rule.culprit):
            seed_libraries(self._scenario.seed, *self._labels)
            return method(*arguments)

    def _checked_model(self, model: Any) -> Arrays:
        shared = self.models.shared
        shapes = {name: array.shape for name, array in shared.items()}
        if not isinstance(model, Mapping) or {n: np.shape(x) for n, x in model.items()} != shapes:
            raise self._wrong("its model must have the names and shapes of the global model")
        with np.errstate(over="ignore"):
            arrays = {name: np.asarray(model[name]) for name in shared}
            checked = _all_finite(arrays) and {
                n: as_type(x, shared[n].dtype) for n, x in arrays.items()
            }
        if not (checked and _all_finite(checked)):
            raise self._wrong("its model is not all finite")
        return checked

    def _checked_config(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """Only what Flower's ConfigRecord carries, so that every runtime sends the same."""
        for key, value in config.items():
            items = value if isinstance(value, list) else [value]
            kinds = {type(item) for item in items}
            if not (
                isinstance(key, str) and len(kinds) <= 1 and kinds <= {bool, int, float, str, bytes}
            ):
                raise self._wrong(
                    f"its setting {key!r} must be a Python number, text, or list of one such"
                )
        return dict(config)

    def _wrong(self, what: str) -> RunError:
        return RunError(f"The aggregation rule {self._rule.culprit.__name__} failed: {what}.")


def _fault(update: Update, sent: Arrays) -> str | None:
    if layout(update.weights) != layout(sent):
        return "its weights have the wrong names, shapes or types"
    if not _all_finite(update.weights):
        return "its weights are not all finite"
    if not math.isfinite(update.contribution):
        return "its contribution is not finite"
    return None


def _all_finite(weights: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())
