"""The policy's side of a live node: the cache obeys it, memory is bounded, and nodes federate."""

import math
import random
from typing import ClassVar

import numpy as np
import pytest
from aiohttp import web

from edgefed import Action, Policy
from edgefed.base.model import load_model
from edgefed.market.costs import task_costs
from edgefed.market.messages import COMPUTED, HIT, JOINED, OFFLOADED, OUTCOME, SHARED
from edgefed.scenario.costs import Costs
from edgefed_node.live.answers import Answer
from edgefed_node.live.cache import Cache, Held
from live_network import asynchronous, network, until


def test_the_cache_never_holds_more_than_its_size():
    rng, cache, sizes = random.Random(0), Cache(1000, 40), {}
    for _ in range(3000):
        if rng.random() < 0.8:
            place, size = rng.randrange(40), rng.randrange(1, 400)
            answer = Answer(200, [], bytes(size), 0.1, 0, 0.0, math.inf)
            cache.add(Held(answer, b"%d" % place, place, "f", size), rng.random())
            sizes[place] = size
        else:
            keep = np.array([rng.random() < 0.2 for _ in range(40)])
            cache.obey(np.arange(40), keep)
            assert not any(cache.get(b"%d" % place) for place in np.flatnonzero(~keep))
        held = filter(None, (cache.get(b"%d" % place) for place in sizes))
        assert sum(len(each.answer.body) for each in held) == cache.used_bytes <= 1000


class KeepsSmall(Policy):
    def act(self, view):
        return Action(np.where(self.site.catalogue.result_bits[view.task] < 8000, 1.0, -np.inf))


@asynchronous
async def test_the_policy_decides_on_measured_sizes(tmp_path):
    async with network(tmp_path, nodes=2, settings={"policy": f"{__name__}:KeepsSmall"}) as net:
        net.respond = lambda seen: web.Response(body=bytes(int(seen.target[1:])))
        await net.get(0, "/f/2000")
        await net.get(0, "/f/100")
        await net.offered("/100", by=0, to=1)
        assert [(await net.get(0, path)).how for path in ("/f/100", "/f/2000")] == [
            "hit",
            "computed",
        ]


class Counts(Policy):
    """It has no `forget`. Each task is asked for once, so no count may pass one."""

    highest: ClassVar[list] = []

    def __init__(self, site):
        super().__init__(site)
        self.requests = np.zeros(site.keys)

    def act(self, view):
        self.requests[view.key] += view.requests
        self.highest.append(self.requests.max())
        return Action(self.rng.random(len(view.key)))


class CountsAndForgets(Counts):
    def forget(self, keys):
        self.requests[keys] = 0


@pytest.mark.parametrize("policy", [Counts, CountsAndForgets])
@asynchronous
async def test_places_are_reused_and_no_task_gets_another_s_history(tmp_path, policy):
    settings = {"policy": f"{__name__}:{policy.__name__}", "live.places": 64}
    async with network(tmp_path, nodes=2, settings=settings) as net:
        Counts.highest.clear()
        for n in range(400):
            assert (await net.get(0, f"/f/{n}")).body == b"/%d" % n
            if n % 20 == 0:
                await net.slots_pass()
        await net.slots_pass()
        assert max(Counts.highest) == 1
        assert 0 < len(net.nodes[1].directory.neighbours[0].offers) <= 32
        await net.get(0, "/f/last")
        assert net.task("/last") in net.nodes[0].resolver.table.places


class Drifts(Policy):
    """Each round, node 0 adds 1 to its weight and node 1 adds 3."""

    learns = True

    def __init__(self, site):
        super().__init__(site)
        self.weight = np.zeros(1, np.float32)

    def act(self, view):
        return Action(np.zeros(len(view.key)))

    def end_round(self):
        self.weight += 1 + 2 * self.site.node

    def weights(self):
        return {"weight": self.weight.copy()}

    def load_weights(self, weights):
        self.weight = weights["weight"].copy()


@asynchronous
async def test_nodes_federate_while_they_serve_and_the_model_outlives_a_restart(tmp_path):
    settings = {"policy": f"{__name__}:Drifts", "training.slots_per_round": 10}
    settings["training.aggregation"] = "fedavg"
    weights = [0.0]
    for _ in range(2):
        async with network(tmp_path, nodes=2, settings=settings) as net:
            while (
                not net.run.model.exists()
                or load_model(net.run.model)[0]["weight"] < weights[-1] + 4
            ):
                for node in (0, 1):
                    await net.get(node, "/f/a")
                await net.slots_pass()
                if net.run.model.exists():
                    assert load_model(net.run.model)[0]["weight"] >= weights[-1]
            policies = [node.judge.host.policy for node in net.nodes]
            await until(lambda own=policies: own[0].weight == own[1].weight > weights[-1])
        weights.append(float(load_model(net.run.model)[0]["weight"][0]))


def test_a_simulated_round_trip_delays_purchases_and_nothing_else():
    outcomes = np.zeros(5, OUTCOME)
    outcomes["outcome"] = HIT, COMPUTED, SHARED, JOINED, OFFLOADED
    rows = outcomes, np.array([0, 5]), np.full(5, 10**9), np.ones(5), 1e9
    plain, slower = (task_costs(*rows, Costs(round_trip_s=s, time_weight=2)) for s in (0, 0.25))
    assert (slower.delay_s - plain.delay_s).tolist() == [0, 0, 0.25, 0.25, 0.25]
    assert (slower.cost - plain.cost).tolist() == [0, 0, 0.5, 0.5, 0.5]
