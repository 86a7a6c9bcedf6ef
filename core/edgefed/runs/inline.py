"""The inline runtime: a whole run in this process, with function calls in place of gRPC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from edgefed.base.errors import InputError
from edgefed.base.model import weights_for
from edgefed.base.storage import Arrays
from edgefed.federation.federation import Federation, RoundRecord
from edgefed.market.exchange import Exchange
from edgefed.node.node import open_nodes
from edgefed.policies import load_policy
from edgefed.scenario import Scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed.world import World


@dataclass
class Outcome:
    summary: dict[str, Any]  # as in a run's summary.json
    model: Arrays
    metrics: list[dict[str, Any]]  # as in a run's metrics.csv


class InlineRun:
    def __init__(self, world: World, model: Arrays) -> None:
        self.world = world
        self.federation = Federation(world.scenario, model)
        self._open_phase()

    def rounds(self) -> Iterator[RoundRecord]:
        while not self.federation.finished:
            round_ = self.federation.next_round
            if round_.phase != self._phase:
                self._open_phase()
            for node in self._nodes:
                node.begin(round_, weights_for(node.index, self.federation.model))
            for slot in round_.slots:
                orders = {node.index: node.order(slot) for node in self._nodes}
                _, fills = self._exchange.clear(slot, orders)
                for node in self._nodes:
                    node.settle(fills[node.index])
            yield self.federation.finish_round([node.finish() for node in self._nodes])

    def state(self) -> dict[str, Any]:
        """All that is needed to carry on after a training round."""
        return {
            "federation": self.federation.state(),
            "nodes": [node.state() for node in self._nodes],
            "balances": self._exchange.market.balances,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.federation.load_state(state["federation"])
        self._exchange.market.balances = state["balances"]
        for node, saved in zip(self._nodes, state["nodes"], strict=True):
            node.load_state(saved)

    def _open_phase(self) -> None:
        round_ = self.federation.next_round
        self._phase = round_.phase
        self._nodes = open_nodes(self.world, round_, range(self.world.nodes))
        self._exchange = Exchange(self.world, round_.replicas)


def for_policy(world: World, policy: str | None = None, *, train: bool = True) -> World:
    """The same world under a policy, with no training rounds unless that policy needs them."""
    scenario = world.scenario
    if policy not in (None, scenario.policy):
        scenario = scenario.changed({"policy": policy, "agent": {}})
    if not (train and load_policy(scenario.policy).learns):
        scenario = scenario.changed({"training.rounds": 0})
    return replace(world, scenario=scenario)


def initial_model(world: World) -> Arrays:
    """The untrained weights that every node starts from."""
    policy = load_policy(world.scenario.policy)
    if not policy.learns:
        return {}
    indices = range(world.nodes if policy.centralised else 1)
    return open_nodes(world, schedule_round(world.scenario, 1), indices)[0].policy.weights()


def simulate(scenario: Scenario | World, model: Arrays | None = None) -> Outcome:
    """Train and evaluate the scenario's policy, or only evaluate it if a model is given."""
    if not isinstance(scenario, Scenario | World):
        raise InputError(f"simulate takes a scenario: give it load_scenario({scenario!r}).")
    if isinstance(model, tuple):
        raise InputError("simulate takes the weights alone: give it load_model(path)[0].")
    world = scenario if isinstance(scenario, World) else build_world(scenario)
    world = for_policy(world, train=model is None)
    if model is not None and load_policy(world.scenario.policy).learns:
        for node in range(world.nodes):
            if not weights_for(node, model):
                raise InputError(
                    f"The model has no weights for node {node}. One that was trained without "
                    "aggregation fits only as many nodes as it was trained with."
                )
    run = InlineRun(world, initial_model(world) if model is None else model)
    metrics = [row for record in run.rounds() for row in record.rows]
    return Outcome(run.federation.summary(), run.federation.model, metrics)
