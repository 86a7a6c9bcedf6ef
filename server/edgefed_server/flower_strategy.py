"""Any of Flower's strategies as an aggregation rule.

The strategy is used as it is. It sees ordinary Flower messages, which are made here from the
nodes' updates, and a grid that lists the nodes which it may choose from.
"""

import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp.mod import adaptiveclipping_mod, fixedclipping_mod
from flwr.serverapp import strategy as flower

from edgefed.base.errors import InputError
from edgefed.base.plugins import PluginKind, load_class
from edgefed.base.settings import suggest
from edgefed.base.storage import Arrays
from edgefed.federation.aggregation import (
    Aggregate,
    Aggregation,
    Assignment,
    RoundStart,
    proportional,
)
from edgefed.node.update import Update
from edgefed.scenario.training import Training
from edgefed_protocol.flower.messages import stand_alone

# These wrappers leave the clipping to their clients, which in Flower run these mods.
_CLIENT_MODS = {
    flower.DifferentialPrivacyClientSideFixedClipping: fixedclipping_mod,
    flower.DifferentialPrivacyClientSideAdaptiveClipping: adaptiveclipping_mod,
}
# Flower's default of two would have a strategy wait for ever when one node is free.
_MINIMUMS, _FLOWERS_MINIMUM = ("min_train_nodes", "min_available_nodes"), 2


class FlowerStrategy(Aggregation):
    def __init__(self, training: Training, kind: type, options: Mapping[str, Any]) -> None:
        super().__init__(training)
        stand_alone()
        with _quietly():
            self._strategy = _build(kind, dict(options))
        self._config = ConfigRecord()  # Flower hands a strategy the same one in every round
        self._sent: dict[int, Message] = {}

    @property
    def culprit(self) -> type:
        return type(self._strategy)

    def assign(self, start: RoundStart, nodes: Sequence[int]) -> dict[int, Assignment]:
        nodes = list(super().assign(start, nodes))
        self._sent = {}
        if len(nodes) < max(self._setting(name, 0) for name in _MINIMUMS):
            return {}
        for message in self._configure(start, nodes):
            self._sent[message.metadata.dst_node_id] = message
        return {node: _assignment(message) for node, message in self._sent.items()}

    def aggregate(self, start: RoundStart, updates: Sequence[Update]) -> Aggregate:
        # A late update gets the message of this round, whose model it has been moved onto. That
        # also gives the strategy its current model, if no node was free in this round.
        sent = next(iter(self._sent.values()), None) or self._configure_for_late(start, updates)
        replies = [self._reply(self._sent.get(update.node, sent), update) for update in updates]
        with _quietly():
            arrays, _ = self._strategy.aggregate_train(start.number, replies)
        if arrays is None:
            cause = f"{self.culprit.__name__} made no model of {len(updates)} updates"
            return Aggregate(None, np.zeros(0), {update.node: cause for update in updates})
        return Aggregate(_to_arrays(arrays), self.shares(updates))

    def shares(self, updates: Sequence[Update]) -> np.ndarray:
        """Flower's strategies do not tell their weights. These are the ones of its FedAvg."""
        return proportional([update.samples for update in updates])

    def state(self) -> dict[str, Any]:
        attributes = {
            f"{depth}.{name}": _plain(value)
            for depth, layer in enumerate(self._layers())
            for name, value in vars(layer).items()
            if not (isinstance(value, flower.Strategy) or callable(value))
        }
        return attributes | {"config": dict(self._config)}

    def load_state(self, state: dict[str, Any]) -> None:
        state, layers = dict(state), list(self._layers())
        self._config = ConfigRecord(state.pop("config", {}))
        for key, value in state.items():
            depth, _, name = key.partition(".")
            setattr(layers[int(depth)], name, _restored(value))

    def _configure(self, start: RoundStart, nodes: Sequence[int]) -> list[Message]:
        with _quietly():
            model, grid = _to_record(start.model), _FreeNodes(nodes)
            return list(self._strategy.configure_train(start.number, model, self._config, grid))

    def _configure_for_late(self, start: RoundStart, updates: Sequence[Update]) -> Message:
        least = max(len(updates), *(self._setting(name, 0) for name in _MINIMUMS))
        return self._configure(start, range(least))[0]

    def _reply(self, sent: Message, update: Update) -> Message:
        metrics: dict[str, Any] = {
            "num-examples": max(update.samples, 1),  # strategies divide by their sum
            "contribution": update.contribution,
            "samples-seen": update.samples_seen,
            "staleness": update.staleness,
        }
        if "loss" in update.extras:
            metrics["train_loss"] = update.extras["loss"]
        elif self._setting("train_loss_key", None) is None:
            metrics["train_loss"] = 0.0  # Flower wants the same keys from all, and it is not used
        content = {self._setting("arrayrecord_key", "arrays"): _to_record(update.weights)}
        asked = Message(sent.content, update.node, sent.metadata.message_type)
        reply = Message(RecordDict({**content, "metrics": MetricRecord(metrics)}), reply_to=asked)
        for wrapper, mod in _CLIENT_MODS.items():
            if isinstance(self._strategy, wrapper):
                with _quietly():
                    return mod(
                        asked, Context(0, update.node, {}, RecordDict(), {}), lambda *_: reply
                    )
        return reply

    def _layers(self) -> Iterator[Any]:
        """The strategy, and the one that it wraps, if any."""
        layer = self._strategy
        while isinstance(layer, flower.Strategy):
            yield layer
            layer = getattr(layer, "strategy", None)

    def _setting(self, name: str, default: Any) -> Any:
        return next((getattr(x, name) for x in self._layers() if hasattr(x, name)), default)


class _FreeNodes:
    """As much of Flower's Grid as a strategy needs to choose nodes."""

    def __init__(self, nodes: Sequence[int]) -> None:
        self._nodes = nodes

    def get_node_ids(self) -> list[int]:
        return list(self._nodes)


def _build(kind: type, options: dict[str, Any]) -> Any:
    """A wrapper takes its own options, and passes the rest to the class that `strategy` names."""
    parameters = _parameters(kind)
    if "strategy" in parameters:
        name = options.pop("strategy", "flwr.serverapp.strategy:FedAvg")
        inner = load_class(PluginKind.AGGREGATION, str(name), {}, flower.Strategy)
        rest = {key: options.pop(key) for key in options.keys() - parameters.keys()}
        options["strategy"] = _build(inner, rest)
    for key in sorted(options.keys() - parameters.keys()):
        raise InputError(
            f"[aggregation]: {kind.__name__} has no option '{key}'.{suggest(key, parameters)}"
        )
    for key in inspect.signature(kind).parameters.keys() & parameters.keys() - options.keys():
        if parameters[key].default is inspect.Parameter.empty:
            raise InputError(f"[aggregation]: {kind.__name__} needs a value for '{key}'. Add it.")
    for key, value in options.items():
        if isinstance(value, str) and parameters[key].annotation in (int, float, "int", "float"):
            raise InputError(f"[aggregation]: {key} is {value!r}, but it should be a number.")
    try:
        strategy = kind(**options)
    except (TypeError, ValueError) as error:
        raise InputError(f"[aggregation]: {kind.__name__} refused its options: {error}") from error
    for name in _MINIMUMS:
        if name not in options and getattr(strategy, name, None) == _FLOWERS_MINIMUM:
            setattr(strategy, name, 1)
    return strategy


def _parameters(kind: type) -> dict[str, inspect.Parameter]:
    """The named parameters of the class, with those that `**kwargs` passes on to its parents."""
    named: dict[str, inspect.Parameter] = {}
    for each in kind.__mro__[:-1]:
        if "__init__" in vars(each):
            own = inspect.signature(each).parameters.values()
            named = {
                p.name: p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            } | named
            if not any(p.kind == p.VAR_KEYWORD for p in own):
                break
    return named


def _assignment(message: Message) -> Assignment:
    records, configs = message.content.array_records, message.content.config_records
    if len(records) != 1:
        raise InputError("A strategy must send each node exactly one ArrayRecord: the model.")
    config = {key: value for record in configs.values() for key, value in record.items()}
    return Assignment(_to_arrays(next(iter(records.values()))), config)


def _to_record(arrays: Arrays) -> ArrayRecord:
    """Sorted, since some strategies pair two models' arrays by position."""
    return ArrayRecord({name: Array(np.asarray(arrays[name])) for name in sorted(arrays)})


def _to_arrays(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}


def _plain(value: Any) -> Any:
    return {"ArrayRecord": _to_arrays(value)} if isinstance(value, ArrayRecord) else value


def _restored(value: Any) -> Any:
    is_record = isinstance(value, dict) and value.keys() == {"ArrayRecord"}
    return _to_record(value["ArrayRecord"]) if is_record else value


@contextmanager
def _quietly() -> Iterator[None]:
    """Flower logs several lines a round, which would bury a run's own output."""
    logger = logging.getLogger("flwr")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
