"""An edge node: a subarea and its policy, round after round. Every runtime drives this class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.base.storage import Arrays
from edgefed.market.messages import Fill
from edgefed.node.measures import Meter
from edgefed.node.subarea import Subarea
from edgefed.node.update import Update
from edgefed.policies import load_policy
from edgefed.policies.interface import Action, Policy
from edgefed.scenario.schedule import Round
from edgefed.world import World


class Node:
    """One phase of one node. A round is `begin`, `order` and `settle` in each slot, `finish`."""

    def __init__(self, subarea: Subarea, policy: Policy) -> None:
        self.subarea, self.policy = subarea, policy
        self.index = subarea.site.node

    def begin(self, round_: Round, weights: Arrays) -> None:
        """Start a round from these weights, or from the node's own if there are none."""
        site = self.subarea.site
        self._round, self._meter = round_, Meter(self.index, site.scenario.network.nodes)
        # A stream for each round, so that checkpoints need no generator state.
        labels = "policy", self.index, round_.phase, round_.slots.start
        self.policy.rng = generator(site.scenario.seed, *labels)
        if weights:
            self.policy.load_weights(weights)
        if site.training:
            self.policy.begin_round(round_.number)

    def order(self, slot: int) -> np.ndarray:
        self._view = self.subarea.look(slot)
        self._action = self.policy.act(self._view)
        if not isinstance(self._action, Action):
            raise InputError(
                f"The policy's act returned {type(self._action).__name__}. "
                "Return edgefed.Action(scores)."
            )
        return self.subarea.order(self._view, self._action)

    def settle(self, fill: Fill) -> None:
        result = self.subarea.settle(self._view, self._action, fill)
        measured = self._view.slot >= self._round.first_measured_slot
        self._meter.add(result, fill, self.subarea.device_cost, measured)
        self.policy.observe(self._view, self._action, result)

    def finish(self) -> Update:
        tally = self._meter.tally()
        update = Update(self.index, {}, tally.contribution, tally.requested, tally)
        if self.subarea.site.training:
            loss = self.policy.end_round()
            update.extras = {} if loss is None else {"loss": float(loss)}
            update.weights = self.policy.weights()
        else:
            update.bought_from = self._meter.bought_from.tolist()
            update.cached_tasks = self.subarea.cached_tasks(0).tolist()
        return update

    def state(self) -> dict[str, Any]:
        return {"subarea": self.subarea.state(), "policy": self.policy.state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self.subarea.load_state(state["subarea"])
        self.policy.load_state(state["policy"])


def open_nodes(world: World, round_: Round, indices: Sequence[int]) -> list[Node]:
    """New nodes for the phase that this round belongs to."""
    subareas = [Subarea(world, index, round_.phase, round_.replicas) for index in indices]
    policies = load_policy(world.scenario.policy).team([each.site for each in subareas], world)
    return [Node(*pair) for pair in zip(subareas, policies, strict=True)]
