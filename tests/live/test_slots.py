"""The policy's side of a live node: the cache obeys it, memory is bounded, and nodes federate."""

import asyncio
import json
import math
import random
import re
import threading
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


class Fails(Policy):
    """Keeps nothing, and fails in the way that is named once it has seen a request."""

    how, released, spins = "", threading.Event(), 0

    def act(self, view):
        if len(view.key) and self.how == "raises":
            raise ValueError("no luck")
        if len(view.key) and self.how == "waits":
            self.released.wait()
        while len(view.key) and self.how == "spins":
            Fails.spins += 1
        return Action(np.full(len(view.key) + (self.how == "miscounts"), -np.inf))


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raises", r"Fails failed in test_slots.py, line \d+ .* no luck"),
        ("miscounts", "scores"),
        ("waits", r"Fails has not returned for 1 s, and stands at test_slots.py, line \d+"),
        ("spins", r"Fails has not returned for 1 s, and stands at test_slots.py, line \d+"),
    ],
)
@asynchronous
async def test_a_policy_that_fails_is_replaced_and_serving_goes_on(tmp_path, how, cause):
    Fails.how, Fails.released = how, threading.Event()
    settings = {"policy": f"{__name__}:Fails", "runtime.slot_deadline_s": 1}
    async with network(tmp_path, settings=settings) as net:
        while not net.events():
            assert (await net.get(0, "/f/a")).body == b"/a"
        [event] = net.run.read_events()
        assert event["event"] == "policy replaced" and re.search(cause, event["cause"])
        assert re.search(cause, json.loads((await net.get(0, "/-/health")).body)["policy_fault"])

        await net.get(0, "/f/b")
        [node] = net.nodes
        await until(lambda: node.resolver.cache.kept[node.resolver.table.places[net.task("/b")]])
        spins = Fails.spins
        await asyncio.sleep(0.05)
        assert Fails.spins == spins
    Fails.released.set()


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
            policies = [node.policy.judge.host.policy for node in net.nodes]
            await until(lambda own=policies: own[0].weight == own[1].weight > weights[-1])
        weights.append(float(load_model(net.run.model)[0]["weight"][0]))


def test_a_simulated_round_trip_delays_purchases_and_nothing_else():
    outcomes = np.zeros(5, OUTCOME)
    outcomes["outcome"] = HIT, COMPUTED, SHARED, JOINED, OFFLOADED
    rows = outcomes, np.array([0, 5]), np.full(5, 10**9), np.ones(5), 1e9
    plain, slower = (task_costs(*rows, Costs(round_trip_s=s, time_weight=2)) for s in (0, 0.25))
    assert (slower.delay_s - plain.delay_s).tolist() == [0, 0, 0.25, 0.25, 0.25]
    assert (slower.cost - plain.cost).tolist() == [0, 0, 0.5, 0.5, 0.5]
