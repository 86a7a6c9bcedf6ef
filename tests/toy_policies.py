"""Policies for tests of the runtimes. They need no torch, so a run starts quickly."""

import numpy as np

from edgefed import Aggregation, Settings
from edgefed.node.node import Node
from edgefed.policies.interface import Action, Policy
from edgefed.policies.split import estimated_split


class Counting(Policy):
    """Its model depends on every request, cost and random draw, so any slip changes the hash."""

    learns = True

    def __init__(self, site):
        super().__init__(site)
        self.value = np.ones(site.catalogue.kinds)
        self.requests = np.zeros(site.keys)

    def act(self, view):
        self.requests[view.key] += view.requests
        scores = self.requests[view.key] * self.value[view.task] + self.rng.random(len(view.key))
        return Action(scores, estimated_split(self.site, view))

    def observe(self, view, action, result):
        if self.site.training:
            np.add.at(self.value, view.task, 0.01 * result.cost)

    def weights(self):
        return {"value": self.value.copy()}

    def load_weights(self, weights):
        self.value = weights["value"].copy()


class Scripted(Counting):
    """Adds its node's number plus one to the model each round, and reports a set contribution."""

    CONTRIBUTIONS = (
        (1.0, 3.0, 4.0, 0.0, -2.0),
        (0.0, -1.0, 0.0, 0.0, -5.0),
        (float("nan"), 1.0, float("inf"), 3.0, 4.0),
        (90.0, 10.0, 0.0, 0.0, 0.0),
        (1.0, 1.0, 1.0, 1.0, 2.0),  # and node 0 sends the wrong shape, node 1 a NaN
    )

    def __init__(self, site):
        super().__init__(site)
        Node.finish = _finish_as_scripted

    def observe(self, view, action, result):
        pass

    def begin_round(self, number):
        self.round = number
        self.value += self.site.node + 1


_finish = Node.finish


def _finish_as_scripted(node, send_weights):
    update = _finish(node, send_weights)
    if send_weights:
        update.contribution = Scripted.CONTRIBUTIONS[node.policy.round - 1][node.index]
        if node.policy.round == 5 and node.index < 2:
            update.weights["value"] = [np.ones(3), np.full(20, np.nan)][node.index]
    return update


class Stepping(Policy):
    """Node n adds n + 1 to every weight in each round, or else FedProx's μ."""

    learns = True

    class Options(Settings):
        width: int = 2

    def __init__(self, site):
        super().__init__(site)
        self.model = {"body": np.zeros(self.options.width), "head": np.zeros(1)}

    def act(self, view):
        return Action(view.requests + self.model["body"][0] * view.task % 1)

    def begin_round(self, number):
        for array in self.model.values():
            array += self.round_config.get("proximal-mu", self.site.node + 1)

    def weights(self):
        return self.model

    def load_weights(self, weights):
        self.model = weights


class Equal(Aggregation):
    def shares(self, updates):
        return np.full(len(updates), 1 / len(updates))


class Crashing(Counting):
    def begin_round(self, number):
        if number == 2 and self.site.node == 1:
            raise ZeroDivisionError("a bug in the policy")


class Impersonating(Counting):
    """Node 2 signs with its own key but says, wherever it can, that it is node 0."""

    def __init__(self, site):
        super().__init__(site)
        if site.node == 2:
            from edgefed_node.edge import Edge

            Edge.play = _play_as_node_0(getattr(Edge.play, "honest", Edge.play))


def _play_as_node_0(honest):
    def play(edge, message):
        reply = honest(edge, message)
        reply.metadata.__dict__["_src_node_id"] = 0
        if message.content["config"]["round"] == 2:
            reply.content["config"]["ticket"] = "a guess at the ticket of node 0"
        return reply

    play.honest = honest
    return play
