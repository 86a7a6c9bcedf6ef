"""The rules that learn nothing, against plain implementations fed the same requests."""

import itertools
from collections import defaultdict

import numpy as np
import pytest

from edgefed.node.subarea import Subarea
from edgefed.policies.averages import Averages
from edgefed.policies.congestion import added_costs
from edgefed.policies.packing import pack
from edgefed.policies.split import TYPICAL_LINK_BPS, split_misses
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from edgefed.workloads.demand import open_demand

PLACES, SLOTS = 5, 300


def lone_node(policy, users):
    """A world of one node and equal sizes, and the requests of each of its slots."""
    settings = ["network.nodes=1", f"network.users={users}", f"network.cache_bits={PLACES * 1000}"]
    settings += ["tasks.kinds=20", "tasks.result_bits=[1000, 1000]", f"policy={policy}"]
    settings += ["evaluation.replicas=1", f"evaluation.slots={SLOTS}"]
    world = build_world(load_scenario("paper", settings))
    demand = open_demand(world, 0, "evaluate", 1)
    return world, [demand.draw(slot).tasks.tolist() for slot in range(SLOTS)]


def plain_hit_rate(world, slots, rank):
    """Keep the tasks that `rank` puts highest, given the times of all their requests."""
    cache, times, clock = set(world.first_cache_order[:PLACES].tolist()), defaultdict(list), 0
    hits, asked = [], []
    for requests in slots:
        hits.append(len(cache & set(requests)))
        asked.append(len(set(requests)))
        for task in requests:
            clock += 1
            times[task].append(clock)
        ranked = sorted(sorted(cache | set(requests)), key=lambda t: rank(times[t]), reverse=True)
        cache = set(ranked[:PLACES])
    return sum(hits[SLOTS // 2 :]) / sum(asked[SLOTS // 2 :])


def test_lru_has_the_hits_of_libcachesim():
    libcachesim = pytest.importorskip("libcachesim")
    world, slots = lone_node("lru", users=1)
    cache = libcachesim.LRU(cache_size=PLACES)
    hits = [cache.get(libcachesim.Request(obj_id=task + 1, obj_size=1)) for (task,) in slots]
    assert 0 < np.mean(hits[SLOTS // 2 :]) == simulate(world).summary["own_hit_rate"]


@pytest.mark.parametrize("users", [1, 12])
@pytest.mark.parametrize(
    ("policy", "rank"),
    [("lru", lambda times: times[-1:]), ("lru2", lambda times: [0, 0, *times][-2:])],
)
def test_recency_rules_match_a_list_of_request_times(policy, rank, users):
    world, slots = lone_node(policy, users)
    assert simulate(world).summary["own_hit_rate"] == plain_hit_rate(world, slots, rank)


def test_lfu_ends_with_the_most_requested():
    world, slots = lone_node("lfu", users=12)
    counts = np.bincount(np.concatenate(slots))
    cached = simulate(world).summary["nodes"][0]["cached_tasks"]
    assert sorted(counts[cached]) == sorted(counts)[-PLACES:]


def test_greedy_ends_with_the_greatest_savings():
    world, slots = lone_node("greedy", users=12)
    asked = np.bincount(np.concatenate([np.unique(requests) for requests in slots]), minlength=20)
    saving = asked * (world.catalogue.cycles * 5e-10 + 0.3)
    outcome = simulate(world.scenario.changed({"agent.cached_bonus": 0}))
    assert outcome.summary["nodes"][0]["cached_tasks"] == sorted(np.argsort(saving)[-PLACES:])


def test_all_local_costs_the_square_of_the_summed_roots():
    world, slots = lone_node("all-local", users=12)
    seconds = world.catalogue.cycles / 2.5e9
    costs = [np.sqrt(seconds[np.unique(requests)]).sum() ** 2 for requests in slots]
    assert simulate(world).summary["cost"] == pytest.approx(np.mean(costs[SLOTS // 2 :]))


def test_lazy_averages_match_ones_updated_in_every_slot():
    rng, floors = np.random.default_rng(0), np.array([0.0, 0.03, 0.5])
    lazy, dense = Averages(30, floors), np.zeros((30, 3))
    for slot in range(1, 100):
        keys, values = rng.choice(30, 3, replace=False), np.zeros(30, np.int64)
        values[keys] = rng.integers(0, 4, 3)
        lazy.count(keys, values[keys])
        dense += np.maximum(1 / slot, floors) * (values[:, None] - dense)
        assert lazy.read(np.arange(30)) == pytest.approx(dense, rel=1e-4, abs=1e-7)


@pytest.fixture(scope="module")
def site():
    return Subarea(build_world(load_scenario()), 0, "train", 1).site


def estimated_cost(site, at_home, sent):
    """Task by task, each with its square-root share of the CPU or the link."""
    cycles, bits = site.catalogue.cycles[at_home], site.catalogue.input_bits[sent]
    computing_s = cycles / (site.cpu_hz * np.sqrt(cycles) / np.sqrt(cycles).sum())
    transfer_s = bits / (TYPICAL_LINK_BPS * np.sqrt(bits) / np.sqrt(bits).sum())
    return computing_s.sum() + 0.6 * transfer_s.sum() + site.compute_price[sent].sum() / 1e6


@pytest.mark.parametrize("misses", [1, 2, 5, 12, 50])
def test_the_split_is_the_cheapest_cut_by_cycles(site, misses):
    tasks, miss = np.arange(50), np.arange(50) < misses
    by_cycles = np.argsort(site.catalogue.cycles[:misses])
    cut = min(range(misses + 1), key=lambda j: estimated_cost(site, by_cycles[:j], by_cycles[j:]))
    sent = split_misses(site, 0 * tasks, tasks, miss)
    assert set(tasks[sent]) == set(by_cycles[cut:])


def test_added_costs_are_the_difference_that_one_task_makes(site):
    tasks, home, sent = np.arange(7), [0, 1], [2, 3, 4]
    added = added_costs(site, 0 * tasks, tasks, np.isin(tasks, home), np.isin(tasks, sent))
    for task in tasks:
        other_home, other_sent = ([t for t in group if t != task] for group in (home, sent))
        without = estimated_cost(site, other_home, other_sent)
        at_home = estimated_cost(site, [*other_home, task], other_sent)
        away = estimated_cost(site, other_home, [*other_sent, task])
        assert added.at_home[task] == pytest.approx(at_home - without)
        assert added.sent[task] == pytest.approx(away - without)


def test_packing_a_short_list_matches_trying_every_subset():
    rng, subsets = np.random.default_rng(1), np.array(list(itertools.product([0, 1], repeat=8)))
    for _ in range(200):
        worth, bits, room = (
            rng.uniform(1, 2, 8),
            rng.integers(20, 60, 8),
            int(rng.integers(70, 300)),
        )
        keep = pack(np.zeros(8, int), worth, bits, room)
        best = (subsets @ (worth * bits))[subsets @ bits <= room].max()
        assert bits[keep].sum() <= room
        assert (worth * bits)[keep].sum() == pytest.approx(best)
