"""Whole slots, replica by replica, against the plain rules."""

from collections import Counter

import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.market.book import is_valid_order
from edgefed.market.clearing import open_market
from edgefed.market.fills import FillWriter
from edgefed.market.messages import OUTCOME_NAMES
from edgefed.market.slotfile import SlotParams
from edgefed.node.checks import checked_action
from edgefed.node.subarea import Subarea
from edgefed.policies.interface import Action
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from edgefed.workloads.demand import open_demand
from edgefed.world import load_world, save_world
from plain_rules import next_cache, play_market, play_slot

SMALL = ["network.nodes=5", "tasks.kinds=20", "network.users=8", "network.cache_bits=1.3e6"]


def world_of(*settings, preset="paper"):
    return build_world(load_scenario(preset, settings))


def written_out(world, slot, replica, views, actions):
    """One replica of a slot, in the form that the plain rules read."""
    nodes = []
    for view, action in zip(views, actions, strict=True):
        own = view.replica == replica
        requests = np.zeros(world.catalogue.kinds, int)
        requests[view.task[own]] = view.requests[own]
        nodes.append(
            {
                "cpu_hz": 2.5e9,
                "requests": requests.tolist(),
                "cached": view.task[own & view.cached].tolist(),
                "offload": view.task[own & action.offload].tolist(),
            }
        )
    apart_m = np.linalg.norm(world.positions_m[:, None] - world.positions_m, axis=2)
    nearest = np.argsort(apart_m)[:, 1:][:, : world.scenario.network.neighbours]
    for node, sellers in zip(nodes, nearest.tolist(), strict=True):
        node["neighbours"] = sellers
    sizes = zip(*(column.tolist() for column in world.catalogue), strict=True)
    return {
        "slot": slot,
        "params": SlotParams().model_dump(),
        "tasks": [dict(zip(world.catalogue._fields, each, strict=True)) for each in sizes],
        "nodes": nodes,
        "distance_m": np.maximum(apart_m, 50).tolist(),
    }


@pytest.mark.parametrize(
    "settings",
    [[], ["network.neighbours=2"], ["market.refusing=[1, 3]"], ["market.credit_limit=0.2"]],
    ids=["all neighbours", "nearest two", "refusing", "credit limit"],
)
def test_random_play_follows_the_plain_rules(settings):
    world, replicas, rng = world_of(*SMALL, *settings), 3, np.random.default_rng(1)
    trading = world.scenario.market
    subareas = [Subarea(world, node, "train", replicas) for node in range(5)]
    market, writer = open_market(world, replicas), FillWriter(20)
    balances, kinds_seen, caches = np.zeros((replicas, 5), int), Counter(), {}
    for slot in range(12):
        views = [subarea.look(slot) for subarea in subareas]
        actions = [
            Action(rng.integers(0, 9, len(v.task)), rng.random(len(v.task)) < 0.6) for v in views
        ]
        steps = list(zip(subareas, views, actions, strict=True))
        fills = writer.fills(market.clear(slot, [s.order(v, a) for s, v, a in steps]))
        results = [s.settle(v, a, f) for (s, v, a), f in zip(steps, fills, strict=True)]

        for replica in range(replicas):
            plain = written_out(world, slot, replica, views, actions)
            broke = np.flatnonzero(balances[replica] < -(trading.credit_limit_micro or np.inf))
            kinds_seen["without credit"] += len(broke)
            limits = {"without_credit": broke.tolist(), "not_selling": trading.refusing}
            served, rows = play_market(plain, **limits), play_slot(plain, **limits)
            for (buyer, _), (outcome, seller, price, *_) in served.items():
                kinds_seen[outcome] += 1
                if seller is not None:
                    balances[replica, [buyer, seller]] += -price, price

            for node, (view, action, result) in enumerate(
                zip(views, actions, results, strict=True)
            ):
                own, mine = view.replica == replica, [row for row in rows if row["node"] == node]
                outcomes = [OUTCOME_NAMES[k] for k in result.outcome[own & (view.requests > 0)]]
                assert outcomes == [row["outcome"] for row in mine]
                assert result.replica_cost[replica] == pytest.approx(sum(r["cost"] for r in mine))

                told = fills[node].trades[fills[node].trades["replica"] == replica]
                assert sorted(told[["buyer", "task", "seller", "price"]].tolist()) == [
                    (buyer, task, seller, price)
                    for (buyer, task), (_, seller, price, _, candidates) in sorted(served.items())
                    if seller is not None and node in (buyer, *candidates)
                ]

                if slot:
                    assert plain["nodes"][node]["cached"] == caches[replica, node]
                    sellers = set(plain["nodes"][node]["neighbours"]) - set(trading.refusing)
                    assert view.copies[own].tolist() == [
                        sum(task in plain["nodes"][n]["cached"] for n in sellers)
                        for task in view.task[own]
                    ]
                scores = dict(zip(view.task[own].tolist(), action.scores[own], strict=True))
                caches[replica, node] = next_cache(scores, world.catalogue.result_bits, 1.3e6)
    assert (market.balances == balances).all()
    assert all(kinds_seen[name] for name in OUTCOME_NAMES[1:])
    assert bool(kinds_seen["without credit"]) == (trading.credit_limit is not None)


@pytest.mark.parametrize("kinds", [64, 300, 50_000])
def test_a_view_lists_what_is_cached_or_requested_in_order(kinds):
    world = world_of(f"tasks.kinds={kinds}", "network.nodes=2", "network.users=400")
    subarea = Subarea(world, 0, "train", 3)
    for slot in range(2):
        view, (starts, arrivals, _) = subarea.look(slot), subarea.demand.draw(slot)
        expected = []
        for replica in range(3):
            asked = arrivals[starts[replica] : starts[replica + 1]].tolist()
            held = set(subarea.cached_tasks(replica).tolist())
            for task in sorted(held.union(asked)):
                *_, previous, last = 0, 0, *(i for i, x in enumerate(asked, 1) if x == task)
                expected.append((replica, task, asked.count(task), last, previous, task in held))
        columns = view.requests, view.last_arrival, view.previous_arrival, view.cached
        assert list(zip(view.replica, view.task, *columns, strict=True)) == expected
        subarea.order(view, Action(view.last_arrival))


def test_an_absent_node_neither_buys_nor_sells():
    world = world_of(*SMALL)
    subareas = [Subarea(world, node, "train", 4) for node in range(5)]
    views = [subarea.look(0) for subarea in subareas]
    orders = [s.order(v, Action(v.requests, v.miss)) for s, v in zip(subareas, views, strict=True)]
    with_all = open_market(world, 4).clear(0, orders).trades
    without = open_market(world, 4).clear(0, [*orders[:2], None, *orders[3:]]).trades
    assert 2 in with_all["seller"]
    assert len(without) > 0
    assert 2 not in {*without["seller"], *without["buyer"]}


@pytest.mark.parametrize(
    ("field", "value"), [("task", 20), ("replica", 4), ("link_weight", np.nan), ("link_weight", 0)]
)
def test_an_order_out_of_range_is_not_valid(field, value):
    subarea = Subarea(world_of(*SMALL), 0, "train", 4)
    view = subarea.look(0)
    order = subarea.order(view, Action(view.requests))
    assert is_valid_order(order, 4, 20)
    assert not is_valid_order(order[::-1].copy(), 4, 20)
    order[field][-1] = value
    assert not is_valid_order(order, 4, 20)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (Action(np.zeros(4)), "one value for each row"),
        (Action(np.full(3, np.nan)), "not a number"),
        (Action(["a", "b", "c"]), "not an array of numbers"),
        (Action(np.zeros(3), link_weight=np.zeros(3)), "must be positive"),
        (np.zeros(3), r"returned ndarray\. Return edgefed\.Action"),
    ],
)
def test_a_wrong_action_names_the_cause(action, message):
    with pytest.raises(InputError, match=message):
        checked_action(action, 3)


def request_shares(demand, slots, kinds):
    tasks = np.concatenate([demand.draw(slot).tasks for slot in slots])
    return np.bincount(tasks, minlength=kinds) / len(tasks)


def test_requests_follow_the_preference_and_differ_between_phases():
    world = world_of()
    train, evaluate = (open_demand(world, 3, phase, 40) for phase in ("train", "evaluate"))
    preference = world.demands[3]["preference"]
    spread = np.sqrt(preference / 200_000)
    assert (abs(request_shares(train, range(200), 50) - preference) < 4.5 * spread).all()
    assert (train.draw(5).tasks == open_demand(world, 3, "train", 40).draw(5).tasks).all()
    assert (train.draw(5).tasks != evaluate.draw(5).tasks).mean() > 0.5


def test_popularity_is_mandelbrot_zipf():
    world = world_of("network.nodes=1")
    by_rank = world.demands[0]["preference"][world.first_cache_order]
    assert by_rank[0] / by_rank[2] == pytest.approx((2.05 / 0.05) ** 0.5)


def test_drift_moves_the_same_fifth_of_the_kinds_at_every_node():
    drifting, still = world_of(preset="drift"), world_of(preset="crowded")
    moves = set()
    for node in range(7):
        before, after = (open_demand(w, node, "train", 200) for w in (still, drifting))
        assert (before.draw(99).tasks == after.draw(99).tasks).all()
        moves |= set(zip(before.draw(100).tasks, after.draw(100).tasks, strict=True))
    assert len({old for old, _ in moves}) == len(moves)
    assert 15 <= sum(old != new for old, new in moves) <= 20


def test_a_saved_world_holds_only_the_named_demands(tmp_path):
    world = world_of(*SMALL)
    save_world(world, tmp_path / "world", [2])
    loaded = load_world(world.scenario, tmp_path / "world")
    assert list(loaded.demands) == [2]
    assert loaded.catalogue.sha256() == world.catalogue.sha256()
    draws = [open_demand(each, 2, "train", 2).draw(7).tasks for each in (world, loaded)]
    assert (draws[0] == draws[1]).all()


def test_all_local_costs_what_the_closed_form_says():
    world = world_of(*SMALL, "policy=all-local", "evaluation.slots=10", "evaluation.replicas=1")
    costs = [
        np.sqrt(world.catalogue.cycles[np.unique(demand.draw(slot).tasks)]).sum() ** 2 / 2.5e9
        for demand in (open_demand(world, node, "evaluate", 1) for node in range(5))
        for slot in range(5, 10)
    ]
    summary = simulate(world).summary
    assert summary["cost"] == pytest.approx(np.mean(costs))
    assert summary["miss_rate"] == 1


def test_slips_in_calling_the_library_name_the_fix():
    world = world_of(*SMALL)
    with pytest.raises(InputError, match=r"load_scenario\('paper'\)"):
        simulate("paper")
    with pytest.raises(InputError, match="weights alone"):
        simulate(world, ({}, "bicc"))
