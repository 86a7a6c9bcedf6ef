"""An edge node: a subarea and its policy, round after round. Every runtime drives this class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.storage import Arrays
from edgefed.market.messages import Fill
from edgefed.market.vote import Objections, check_trades
from edgefed.node.behaviours import open_behaviours
from edgefed.node.conduct import Conduct
from edgefed.node.hosting import PolicyHost, open_hosts
from edgefed.node.meter import Meter
from edgefed.node.subarea import Subarea
from edgefed.node.update import Update
from edgefed.policies import load_policy
from edgefed.policies.interface import Policy
from edgefed.scenario.per_node import policy_of
from edgefed.scenario.schedule import Round
from edgefed.world import World


class Node:
    """One phase of one node.

    A round is `begin`, then `order`, `vote` and `settle` in each slot, then `finish`.
    """

    def __init__(self, world: World, subarea: Subarea, host: PolicyHost) -> None:
        self._world, self.subarea, self._host = world, subarea, host
        self.index = subarea.site.node
        behaviours = open_behaviours(subarea.site)
        self.conduct = Conduct(behaviours, subarea.site) if behaviours else None

    @property
    def policy(self) -> Policy:
        return self._host.policy

    def weights(self) -> Arrays:
        return self._host.weights() if self.policy.learns else {}

    def begin(
        self, round_: Round, weights: Arrays, config: Mapping[str, Any] | None = None
    ) -> None:
        """Start a round from these weights, or from the node's own if there are none."""
        self._meter = Meter(self.subarea.site, round_)
        self._host.begin(round_.number, round_.slots.start, weights, config)
        if self.conduct:
            self.conduct.begin(round_, weights)

    def order(self, slot: int) -> np.ndarray:
        self._view = self.subarea.look(slot)
        self._action = self._host.act(self._view)
        order = self.subarea.order(self._view, self._action)
        self._order = self.conduct.order(order) if self.conduct else order
        return self._order

    def vote(self, fill: Fill) -> Objections | None:
        """What the node holds against the trades that name it, or None if it stays silent."""
        honest = check_trades(self._world, self.index, self._order, fill)
        return self.conduct.vote(honest, self.conduct.true_fill(fill)) if self.conduct else honest

    def settle(self, fill: Fill) -> None:
        if self.conduct:
            fill = self.conduct.true_fill(fill)
        result = self.subarea.settle(self._view, self._action, fill)
        self._meter.add(self._view, result, self.subarea.device_cost)
        self._host.observe(result)

    def finish(self, send_weights: bool = True) -> Update:
        tally = self._meter.tally()
        measured = tally.since(self._meter.round.first_measured_span)
        update = Update(self.index, {}, measured.contribution, measured.requested, tally)
        if not self.subarea.site.training:
            update.cached_tasks = self.subarea.cached_tasks(0).tolist()
            return update
        if (loss := self._host.end_round()) is not None:
            update.extras["loss"] = loss
        if send_weights and self.policy.learns:
            update.weights = self.weights()
            if self.conduct:
                return self.conduct.report(update)
        return update

    def state(self) -> dict[str, Any]:
        state = {"subarea": self.subarea.state(), "policy": self._host.state()}
        return state | ({"conduct": self.conduct.state()} if self.conduct else {})

    def load_state(self, state: dict[str, Any]) -> None:
        self.subarea.load_state(state["subarea"])
        self._host.load_state(state["policy"])
        if self.conduct:
            self.conduct.load_state(state["conduct"])


def open_nodes(world: World, round_: Round, indices: Sequence[int]) -> list[Node]:
    """New nodes for the phase that this round belongs to."""
    subareas = {index: Subarea(world, index, round_.phase, round_.replicas) for index in indices}
    teams: dict[str, list[int]] = {}
    for index in indices:
        teams.setdefault(policy_of(world.scenario, index), []).append(index)
    hosts: dict[int, PolicyHost] = {}
    for name, team in teams.items():
        kind = load_policy(name)
        if kind.centralised and any(
            own.policy or own.agent for own in world.scenario.nodes.values()
        ):
            raise InputError(
                f"'{name}' decides for all nodes together, so no node can have a policy or agent "
                "settings of its own. Remove those from [nodes]."
            )
        sites = [subareas[index].site for index in team]
        hosts.update(zip(team, open_hosts(kind, sites, world), strict=True))
    return [Node(world, subareas[index], hosts[index]) for index in indices]
