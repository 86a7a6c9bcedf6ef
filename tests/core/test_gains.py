"""Whether the incentive works: credit limits, refusals, and the gain against standing alone."""

import pytest

from edgefed.gains import net_gains
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world


def gains(changes, preset="paper"):
    small = {"policy": "formula", "evaluation.slots": 60, "evaluation.replicas": 1}
    world = build_world(load_scenario(preset).changed(small | changes))
    return net_gains(world, simulate(world).summary, {})


def test_nodes_that_all_refuse_to_sell_gain_nothing():
    for row in gains({"market.refusing": list(range(7))}):
        assert row["net_gain"] == pytest.approx(0, abs=1e-9)


def test_a_poor_policy_is_not_flattered_by_standing_alone_badly():
    poor = gains({"policy": "lru", "market.refusing": list(range(7))})
    assert [row["alone_cost"] for row in poor] == [row["alone_cost"] for row in gains({})]
    assert all(row["net_gain"] < 0 for row in poor)


def test_standing_alone_on_iot_is_no_dearer_than_under_a_simple_rule():
    alone = ["policy=lru", "network.neighbours=0", "evaluation.slots=60"]
    under_lru = simulate(load_scenario("iot", alone)).summary["cost"]
    rows = gains({"policy": "greedy"}, "iot")
    assert sum(row["alone_cost"] for row in rows) / len(rows) < under_lru


def test_a_credit_limit_takes_the_gain_from_a_node_that_only_buys():
    unlimited = gains({"market.refusing": [0]})
    limited = gains({"market.refusing": [0], "market.credit_limit": 2})
    assert unlimited[0]["income"] == 0 and unlimited[0]["net_gain"] > 1
    assert limited[0]["net_gain"] < 0.1 * unlimited[0]["net_gain"]
    assert sum(row["net_gain"] for row in limited[1:]) > 6
