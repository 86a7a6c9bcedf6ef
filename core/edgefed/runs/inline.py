"""The inline runtime: a whole run in this process, with function calls in place of gRPC."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import libraries_left_as_found
from edgefed.base.storage import Arrays
from edgefed.federation.federation import Federation, RoundRecord
from edgefed.federation.models import first_model
from edgefed.market.exchange import Exchange
from edgefed.market.messages import Fill
from edgefed.node.node import Node, open_nodes
from edgefed.policies import load_policy
from edgefed.scenario import Scenario
from edgefed.scenario.per_node import policy_of, scenario_of
from edgefed.scenario.schedule import schedule_round, scheduled_nodes
from edgefed.workloads.building import build_world
from edgefed.world import World


@dataclass
class Outcome:
    summary: dict[str, Any]  # as in a run's summary.json
    model: Arrays
    metrics: list[dict[str, Any]]  # as in a run's metrics.csv
    slots: list[dict[str, Any]]  # as in a run's slots.csv
    events: list[dict[str, Any]]  # as in a run's events.jsonl


class InlineRun:
    """Nodes that are `absent` take no part in the evaluation."""

    def __init__(self, world: World, model: Arrays, absent: Collection[int] = ()) -> None:
        self.world, self._absent = world, absent
        self.federation = Federation(world.scenario, model)
        self._open_phase()

    def rounds(self) -> Iterator[RoundRecord]:
        while not self.federation.finished:
            if self.federation.next_round.phase != self._phase:
                self._open_phase()
            with libraries_left_as_found():
                record = self._play_round()
            yield record

    def state(self) -> dict[str, Any]:
        """All that is needed to carry on after a training round."""
        with libraries_left_as_found():
            nodes = [node.state() for node in self._nodes]
        return {"federation": self.federation.state(), "nodes": nodes, **self._exchange.state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.federation.load_state(state["federation"])
        self._exchange.load_state(state)
        with libraries_left_as_found():
            for node, saved in zip(self._nodes, state["nodes"], strict=True):
                node.load_state(saved)

    def _open_phase(self) -> None:
        round_ = self.federation.next_round
        self._phase = round_.phase
        with libraries_left_as_found():
            self._nodes = open_nodes(self.world, round_, range(self.world.nodes))
        self._exchange = Exchange(self.world, round_.replicas)

    def _play_round(self) -> RoundRecord:
        round_ = self.federation.next_round
        present = scheduled_nodes(self.world.scenario, round_)
        if round_.phase == "evaluate":
            present = [index for index in present if index not in self._absent]
        briefs, nodes = self.federation.start_round(present), [self._nodes[i] for i in present]

        self._exchange.begin(round_)
        for node in nodes:
            node.begin(round_, briefs[node.index].weights, briefs[node.index].config)
        for slot in round_.slots:
            trade(self._exchange, slot, nodes)
        updates = [node.finish(briefs[node.index].send_weights) for node in nodes]
        return self.federation.finish_round(updates, self._exchange.finish())


def trade(
    exchange: Exchange,
    slot: int,
    nodes: Sequence[Node],
    other_orders: Mapping[int, np.ndarray] | None = None,
) -> list[Fill]:
    """Take these nodes through one slot. Returns every node's fill, for whoever else ordered."""
    orders = {node.index: node.order(slot) for node in nodes}
    clearing, fills = exchange.clear(slot, {**orders, **(other_orders or {})})
    # Honest nodes endorse whatever an honest broker clears, so only the others are asked.
    votes = {node.index: node.vote(fills[node.index]) for node in nodes if node.conduct}
    exchange.record(slot, clearing, exchange.vote(clearing, votes) if votes else None)
    for node in nodes:
        node.settle(fills[node.index])
    return fills


def for_policy(world: World, policy: str | None = None, *, train: bool = True) -> World:
    """The same world with a policy at every node, and no training unless a node learns."""
    scenario = world.scenario
    if policy is not None:
        agent = scenario.agent if policy == scenario.policy else {}
        plain: dict[str, Any] = {"agent": agent, "nodes": {}, "training.personal": []}
        scenario = scenario.changed({"policy": policy, **plain})
    if not (train and _learners(scenario)):
        scenario = scenario.changed({"training.rounds": 0})
    return replace(world, scenario=scenario)


def initial_model(world: World) -> Arrays:
    """The untrained weights that the nodes start from."""
    scenario, round_ = world.scenario, schedule_round(world.scenario, 1)
    by_settings: dict[str, Arrays] = {}
    untrained = {}
    for node in _learners(scenario):
        own = scenario_of(scenario, node)
        if (settings := json.dumps([own.policy, own.agent], default=str)) not in by_settings:
            team = range(world.nodes) if load_policy(own.policy).centralised else [node]
            with libraries_left_as_found():
                by_settings[settings] = open_nodes(world, round_, team)[0].weights()
        untrained[node] = by_settings[settings]
    return first_model(scenario, untrained)


def simulate(
    scenario: Scenario | World,
    model: Arrays | None = None,
    *,
    absent: Collection[int] = (),
    on_round: Callable[[RoundRecord], object] | None = None,
) -> Outcome:
    """Train and evaluate the scenario's policy, or only evaluate it if a model is given."""
    if not isinstance(scenario, Scenario | World):
        raise InputError(f"simulate takes a scenario: give it load_scenario({scenario!r}).")
    if isinstance(model, tuple):
        raise InputError("simulate takes the weights alone: give it load_model(path)[0].")
    world = scenario if isinstance(scenario, World) else build_world(scenario)
    world = for_policy(world, train=model is None)
    run = InlineRun(world, initial_model(world) if model is None else model, absent)
    for node in _learners(world.scenario) if model is not None else ():
        if not run.federation.weights_of(node):
            raise InputError(
                f"The model has no weights for node {node}. One that has weights for each node "
                "fits only the nodes, and the policies, that it was trained with."
            )
    metrics, slots, events = [], [], []
    for record in run.rounds():
        metrics += record.rows
        slots += record.slots
        events += [{"round": record.round.number, **event} for event in record.events]
        if on_round:
            on_round(record)
    return Outcome(run.federation.summary(), run.federation.model, metrics, slots, events)


def _learners(scenario: Scenario) -> list[int]:
    policies = {node: policy_of(scenario, node) for node in range(scenario.network.nodes)}
    learns = {name: load_policy(name).learns for name in set(policies.values())}
    return [node for node, name in policies.items() if learns[name]]
