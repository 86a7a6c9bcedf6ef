"""Nodes that lie in the market, and what it costs them."""

import numpy as np
import pytest

import edgefed
from edgefed.gains import net_gains
from edgefed.market.standing import Standing
from edgefed.scenario.trading import Trading
from edgefed.workloads.building import build_world

SMALL = {"policy": "greedy", "network.nodes": 4, "tasks.kinds": 40, "evaluation.replicas": 1}
UNPUNISHED = {"market.allowance_slots": "unlimited", "evaluation.slots": 60}


def scenario(behaviour, **more):
    changes = SMALL | {"nodes.1.behaviour": behaviour} | more
    return edgefed.load_scenario().changed(changes)


def test_an_unpaid_purchase_is_neither_cost_nor_income():
    honest, cheated = (edgefed.simulate(scenario(b, **UNPUNISHED)).summary for b in ([], "no-pay"))
    before, cheat = honest["nodes"][1], cheated["nodes"][1]
    assert cheated["void_trades"] == cheat["unpaid_purchases"] == before["trades"] > 0
    assert (cheat["trades"], cheat["spent"], cheat["earned"]) == (0, 0, before["earned"])
    assert cheated["trades"] == honest["trades"] - before["trades"]
    # Every price that is no longer a cost is no longer an income either.
    assert honest["cost"] - cheated["cost"] == pytest.approx(honest["income"] - cheated["income"])
    assert cheated["cost"] < honest["cost"]


class Bluffs(edgefed.Behaviour):
    """Claims to hold every result, and signs whatever it is shown."""

    def order(self, order):
        claims = np.zeros(self.site.catalogue.kinds, order.dtype)
        claims["task"], claims["link_weight"] = np.arange(len(claims)), 1
        claims["cached"] = claims["keep"] = True
        return claims

    def sign(self, trades, rejected):
        return np.zeros(len(trades), bool)


def test_a_buyer_computes_what_its_seller_did_not_hold():
    settings = {"policy": "all-local", "network.nodes": 2, "network.cache_bits": 0} | UNPUNISHED
    world = build_world(scenario(f"{__name__}:Bluffs", **settings))
    summary = edgefed.simulate(world).summary
    asked = [np.unique(world.demand(0, "evaluate", 1).draw(slot).tasks) for slot in range(60)]
    assert summary["nodes"][1]["failed_sales"] == sum(map(len, asked))
    assert (summary["trades"], summary["miss_rate"], summary["request_shared_rate"]) == (0, 1, 0)
    seconds = [world.catalogue.cycles[tasks].sum() / 2.5e9 for tasks in asked[30:]]
    assert summary["nodes"][0]["cost"] == pytest.approx(np.mean(seconds))


@pytest.mark.parametrize(
    ("behaviour", "options"), [("no-pay", {}), ("no-pay", {"silent": True}), ("false-cache", {})]
)
def test_a_cheat_is_shut_out_for_ever_longer_and_ends_up_worse_off(behaviour, options):
    world = build_world(scenario(behaviour, **{"nodes.1.behaviour_options": options}))
    outcome = edgefed.simulate(world)
    bans = [(event["node"], event["slot"]) for event in outcome.events if "slot" in event]
    assert bans == [(1, 20), (1, 140), (1, 360)]
    assert [row["shut_out_slots"] for row in outcome.summary["nodes"]] == [0, 340, 0, 0]
    assert net_gains(world, outcome.summary, outcome.model)[1]["deviation_gain"] < 0


def test_a_false_interest_changes_prices_and_voids_nothing():
    honest, lying = (edgefed.simulate(scenario(b, **UNPUNISHED)) for b in ([], "false-interest"))
    assert lying.summary["void_trades"] == 0
    assert lying.summary["nodes"][1]["earned"] != honest.summary["nodes"][1]["earned"]
    assert lying.summary["request_hit_rate"] == honest.summary["request_hit_rate"]


def test_crashes_and_rare_faults_never_shut_a_node_out():
    standing = Standing(Trading(), 3)
    for slot in range(5_000):
        assert not standing.review(slot)
        standing.strike(np.array([0, 1] if slot % 100 == 0 else [0]), excused={0})
