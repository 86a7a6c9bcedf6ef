"""The models that the cloud holds: one global model, and a model for each node if nodes differ.

Nodes differ if they keep personal layers, have networks of different widths, run different
policies, or do not federate. A narrow network is the leading slice of the widest, as in *HeteroFL:
Computation and Communication Efficient Federated Learning for Heterogeneous Clients*.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.model import own_weights
from edgefed.base.storage import Arrays
from edgefed.federation.aggregation import as_type
from edgefed.scenario import Scenario
from edgefed.scenario.nodes import settings_of
from edgefed.scenario.per_node import policy_of


class Models:
    def __init__(self, scenario: Scenario, model: Arrays) -> None:
        """`model` is as in a model file, where a node's own weights start with ``node-N/``."""
        self._scenario = scenario
        self.shared: Arrays = {}
        self.own: dict[int, Arrays] = {}
        for key, array in sorted(model.items()):
            if key.startswith("node-"):
                owner, _, name = key.removeprefix("node-").partition("/")
                self.own.setdefault(int(owner), {})[name] = array
            else:
                self.shared[key] = array
        self._policy = federated_policy(scenario, self.own)

    def as_file(self) -> Arrays:
        model = dict(self.shared)
        for node, weights in self.own.items():
            model |= own_weights(node, weights)
        return model

    def federates(self, node: int) -> bool:
        return bool(self.shared) and policy_of(self._scenario, node) == self._policy

    def of(self, node: int) -> Arrays:
        """The weights that the node acts with. There are none for a node that does not learn."""
        if self.own:
            return self.own.get(node, {})
        return self.shared if self.federates(node) else {}

    def cut_for(self, node: int, shared: Arrays) -> Arrays:
        """The node's part of a global model, together with its personal layers."""
        if not self.own:
            return shared
        own, personal = self.own[node], personal_names(self._scenario, node, self.own[node])
        return {
            name: array if name in personal else _leading(shared[name], array.shape).copy()
            for name, array in own.items()
        }

    def shared_part(self, node: int, weights: Arrays) -> Arrays:
        personal = personal_names(self._scenario, node, weights)
        return {name: weights[name] for name in sorted(weights.keys() - personal)}

    def keep_own(self, node: int, weights: Arrays) -> None:
        """Keep all of a node's weights as its own."""
        if not self.own:
            nodes = range(self._scenario.network.nodes)
            self.own = {each: self.shared for each in nodes if self.federates(each)}
        self.own[node] = weights

    def keep_personal(self, node: int, weights: Arrays) -> None:
        if personal := personal_names(self._scenario, node, weights):
            self.own[node] = self.own[node] | {name: weights[name] for name in personal}

    def publish(self, shared: Arrays) -> None:
        self.shared = shared
        self.own |= {node: self.cut_for(node, shared) for node in self.own if self.federates(node)}

    def widened(self, parts: Sequence[Arrays]) -> list[Arrays]:
        """Give each node's part the global model's shapes, so that any rule can aggregate them.

        An entry that a node lacks gets the median of the nodes that have it. The global value
        instead would hold back the wide nodes' learning in proportion to the narrow ones' weight.
        """
        widened: list[Arrays] = [{} for _ in parts]
        for name, current in self.shared.items():
            arrays = [part.get(name) for part in parts]
            if any(array is None or array.shape != current.shape for array in arrays):
                arrays = list(_filled(arrays, current))
            for weights, array in zip(widened, arrays, strict=True):
                weights[name] = np.asarray(array)
        return widened


def first_model(scenario: Scenario, untrained: Mapping[int, Arrays]) -> Arrays:
    """The model file that a run starts from, given the weights of each node that learns."""
    policy = federated_policy(scenario, untrained)
    team = [node for node in untrained if policy_of(scenario, node) == policy]
    if not team:
        return {}
    widest = max((untrained[node] for node in team), key=lambda w: sum(x.size for x in w.values()))
    model: Arrays = {}
    kept_by_all, alike = set(widest), len(team) == len(untrained)
    for node, weights in untrained.items():
        if node in team:
            personal = _checked_personal_names(scenario, node, weights)
            kept_by_all &= personal | (widest.keys() - weights.keys())
            alike &= not personal and layout(weights) == layout(widest)
            weights = {
                name: array if name in personal else _slice_for(node, name, array, widest)
                for name, array in weights.items()
            }
        model |= own_weights(node, weights)
    if alike and policy == scenario.policy:
        return widest
    return {name: array for name, array in widest.items() if name not in kept_by_all} | model


def federated_policy(scenario: Scenario, learners: Mapping[int, Arrays]) -> str:
    """The scenario's policy, unless it has no learner. Nodes with another policy learn alone."""
    policies = [
        policy_of(scenario, node) for node in sorted(learners) if node < scenario.network.nodes
    ]
    return policies[0] if policies and scenario.policy not in policies else scenario.policy


def personal_names(scenario: Scenario, node: int, weights: Arrays) -> set[str]:
    patterns = _personal_patterns(scenario, node)
    return {name for name in weights for pattern in patterns if fnmatchcase(name, pattern)}


def layout(weights: Arrays) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    return {name: (array.shape, array.dtype) for name, array in weights.items()}


def _personal_patterns(scenario: Scenario, node: int) -> list[str]:
    own = settings_of(scenario.nodes, node).personal
    return scenario.training.personal if own is None else own


def _checked_personal_names(scenario: Scenario, node: int, weights: Arrays) -> set[str]:
    for pattern in _personal_patterns(scenario, node):
        if not any(fnmatchcase(name, pattern) for name in weights):
            raise InputError(
                f"The personal pattern '{pattern}' matches none of node {node}'s weights, "
                f"which are {', '.join(weights)}."
            )
    return personal_names(scenario, node, weights)


def _slice_for(node: int, name: str, array: np.ndarray, widest: Arrays) -> np.ndarray:
    wide = widest.get(name)
    if wide is None or wide.ndim != array.ndim or np.less(wide.shape, array.shape).any():
        raise InputError(
            f"Node {node}'s weights '{name}' are not a part of the largest node's model. Let the "
            f'nodes differ only in width, or add "{name}" to training.personal.'
        )
    return _leading(wide, array.shape).astype(array.dtype)


def _leading(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    index: Any = (*map(slice, shape), ...)
    return array[index]


def _filled(arrays: Sequence[np.ndarray | None], current: np.ndarray) -> np.ndarray:
    stacked = np.full((len(arrays), *current.shape), np.nan)
    for place, array in enumerate(arrays):
        if array is not None:
            _leading(stacked[place, ...], array.shape)[...] = array
    lacking = np.isnan(stacked)
    stacked = np.where(lacking.all(axis=0), current, stacked)
    return as_type(np.where(lacking, np.nanmedian(stacked, axis=0), stacked), current.dtype)
