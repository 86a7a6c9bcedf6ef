"""formula, gdsf, hash and clairvoyant, against plain readings of what each should keep."""

import numpy as np
import pytest

from edgefed.node.subarea import Subarea
from edgefed.policies import RULES, load_policy
from edgefed.policies.patience import Patience
from edgefed.policies.rates import HORIZONS_SLOTS, Rates
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from paths import ROOT
from views import nearby, view_of

PLACES, SLOTS = 5, 200
LONE_NODE = {
    "network.nodes": 1,
    "network.users": 1,
    "network.cache_bits": PLACES * 1000,
    "tasks.kinds": 20,
    "tasks.result_bits": [1000, 1000],
    "evaluation.replicas": 1,
    "evaluation.slots": SLOTS,
    "evaluation.measured_share": 1,
}


def world_of(preset, changes):
    return build_world(load_scenario(preset).changed(changes))


def requests_of(world):
    demand = world.demand(0, "evaluate", 1)
    return [int(demand.draw(slot).tasks[0]) for slot in range(SLOTS)]


def test_rates_are_the_weighted_means_of_every_slots_requests():
    rng, rates = np.random.default_rng(0), Rates(7)
    own, wanted = rng.random((80, 6)) < 0.2, rng.poisson(0.3, (80, 6))
    for slot in range(79):
        rates.count_own(np.arange(6), 3 * own[slot])
        rates.end_slot(nearby(range(6), wanted[slot]))
    rates.count_own(np.arange(6), 3 * own[79])
    heard = np.vstack([np.zeros(6), wanted[:-1]])  # a slot late
    for place, horizon in enumerate(HORIZONS_SLOTS):
        weights = np.exp(np.arange(80) / horizon)
        expected = [np.average(each, axis=0, weights=weights) for each in (own, heard)]
        rates.mix = np.eye(len(HORIZONS_SLOTS))[place]
        found = rates.forecast(np.arange(6)) - rates.forecast(np.array([6]))  # less the prior
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize(("life_slots", "best"), [(4, 0), (10**6, -1)])
def test_the_mix_moves_to_the_horizon_that_suits_the_demand(life_slots, best):
    rng, rates = np.random.default_rng(0), Rates(5000)
    for slot in range(300):
        alive = slot // life_slots * 60 + np.arange(60)
        rates.count_own(alive, 1 * (rng.random(60) < 0.3))
        rates.end_slot(nearby())
    assert rates.mix[best] > 0.6


def test_of_nodes_that_took_up_a_task_together_one_at_a_time_heeds_the_copies():
    world, rng = world_of("paper", {}), np.random.default_rng(0)
    team = [Patience(Subarea(world, node, "train", 1).site, 0.7) for node in range(7)]
    for patience in team:
        patience.note(view_of(0, range(9)), np.ones(9, bool), np.zeros(9))
    for slot in range(1, 8):
        view = view_of(slot, range(9), requests=0, copies=6, cached=True)
        assert (sum(patience.copies(view, rng) > 0 for patience in team) == 1).all()


def test_gdsf_has_the_hits_of_a_plain_priority_table():
    world = world_of("paper", LONE_NODE | {"policy": "gdsf"})
    cost = world.base_prices[1] / 1e6 + 0.1
    priority = dict.fromkeys(sorted(world.first_cache_order[:PLACES].tolist()), 0.0)
    clock, hits, counts = 0.0, 0, np.zeros(20)
    for task in requests_of(world):
        hits += task in priority
        counts[task] += 1
        priority[task] = clock + counts[task] * cost[task] / 1000
        if len(priority) > PLACES:
            clock = max(clock, priority.pop(min(priority, key=lambda t: (priority[t], -t))))
    assert simulate(world).summary["own_hit_rate"] == hits / SLOTS


def test_under_hash_each_task_has_one_owner_that_keeps_it_despite_copies():
    world, view = world_of("paper", {"policy": "hash"}), view_of(0, range(50), copies=1)
    team = [load_policy("hash")(Subarea(world, node, "train", 1).site) for node in range(7)]
    owns = np.array([policy.act(view).scores > 0 for policy in team])
    assert (owns.sum(axis=0) == 1).all()
    assert set(owns.sum(axis=1)) <= {6, 7, 8}


def test_with_equal_tasks_and_one_request_ahead_clairvoyant_has_beladys_hits():
    equal = {"tasks.input_bits": [4e7, 4e7], "tasks.cycles_per_bit": [10, 10], "agent.lookahead": 1}
    world = world_of("paper", LONE_NODE | equal | {"policy": "clairvoyant"})
    requests, cache, hits = requests_of(world), set(world.first_cache_order[:PLACES].tolist()), 0
    for slot, task in enumerate(requests):
        hits += task in cache
        coming = [*requests[slot + 1 :], *range(20)]
        cache = set(sorted(cache | {task}, key=coming.index)[:PLACES])
    assert simulate(world).summary["own_hit_rate"] == hits / SLOTS


@pytest.mark.parametrize(
    ("preset", "changes", "order"),
    [
        ("iot", {}, ["clairvoyant", "formula", "lru"]),
        ("scarce", {"evaluation.replicas": 1}, ["formula", "gdsf", "lfu"]),
    ],
)
def test_rules_that_know_more_cost_less(preset, changes, order):
    costs = [simulate(world_of(preset, changes | {"policy": p})).summary["cost"] for p in order]
    assert costs == sorted(costs)


@pytest.mark.parametrize("name", RULES)
def test_a_forgotten_task_ranks_as_one_never_seen(name):
    same = {"tasks.input_bits": [4e7, 4e7], "tasks.cycles_per_bit": [10, 10], "policy": name}
    site = Subarea(
        world_of("paper", LONE_NODE | same | {"network.cache_bits": 0}), 0, "train", 1
    ).site

    def last_scores(first_task, forgets):
        policy = load_policy(name)(site)
        for slot in range(5):
            policy.act(view_of(slot, [first_task]))
        if forgets:
            policy.forget(np.array([first_task]))
        return policy.act(view_of(5, [3], requests=0, cached=True)).scores

    assert last_scores(3, True) == last_scores(4, True) != last_scores(3, False)


def test_libcachesims_lru_as_a_policy_costs_what_ours_does(monkeypatch):
    pytest.importorskip("libcachesim")
    monkeypatch.syspath_prepend(ROOT / "examples")
    theirs = {"policy": "libcachesim_policy:Cache", "agent.algorithm": "LRU"}
    costs = [
        simulate(world_of("iot", changes | {"network.nodes": 3})).summary["cost"]
        for changes in (theirs, {"policy": "lru"})
    ]
    assert costs[0] == pytest.approx(costs[1], rel=0.03)
