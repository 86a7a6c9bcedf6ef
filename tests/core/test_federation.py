import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgefed.base.model import weights_for
from edgefed.federation.aggregation import capped, proportional
from edgefed.federation.federation import Federation
from edgefed.market.takings import Takings
from edgefed.node.update import Update
from edgefed.scenario import load_scenario

ONE_SLOT = ["training.slots_per_round=1", "training.aggregation=contribution"]


def aggregate(contributions, *settings, models=None):
    """One round in which node n's model is n + 1 and its sample count 10 (n + 1)."""
    scenario = load_scenario("paper", [f"network.nodes={len(contributions)}", *ONE_SLOT, *settings])
    federation = Federation(scenario, {"w": np.zeros(1)})
    federation.start_round(range(len(contributions)))
    takings = Takings(federation.next_round, len(contributions))
    models = models or [np.array([n + 1.0]) for n in range(len(contributions))]
    updates = [Update(n, {"w": models[n]}, c, 10 * (n + 1)) for n, c in enumerate(contributions)]
    record = federation.finish_round(reversed(updates), takings)
    events = [(event["event"], event["node"]) for event in record.events]
    return federation.model, [row["weight"] for row in record.rows], events


@pytest.mark.parametrize(
    ("contributions", "settings", "weights", "events"),
    [
        ([1, 3, 4], [], [1 / 8, 3 / 8, 1 / 2], []),
        ([-5, 1, 3], [], [0, 1 / 4, 3 / 4], []),
        ([0, -1, 0], [], [1 / 3] * 3, []),
        ([1e308, 1e308, 0], [], [0.5, 0.5, 0], []),
        ([np.nan, 1, np.inf, 3], [], [0, 1 / 4, 0, 3 / 4], [("update dropped", n) for n in (0, 2)]),
        ([90, 10, 0, 0, 0], [], [0.6, 0.175, 0.075, 0.075, 0.075], [("weight capped", 0)]),
        ([9, 9, 9], ["training.aggregation=fedavg"], [1 / 6, 1 / 3, 1 / 2], []),
        ([1, 3, 4], ["training.participants=2", "training.selection=first"], [1 / 4, 3 / 4, 0], []),
    ],
)
def test_weights_worked_out_by_hand(contributions, settings, weights, events):
    model, shares, logged = aggregate(contributions, *settings)
    assert shares == pytest.approx(weights)
    assert model["w"] == pytest.approx(sum(w * (n + 1) for n, w in enumerate(weights)))
    assert logged == events


@pytest.mark.parametrize("bad", [np.array([np.nan]), np.ones(2), np.ones(1, np.float32)])
def test_an_unsound_model_is_dropped(bad):
    model, _, events = aggregate([5, 1], models=[bad, np.array([2.0])])
    assert model["w"] == 2
    assert events == [("update dropped", 0)]


def test_without_aggregation_each_node_keeps_its_model():
    model, _, _ = aggregate([1, 2, 3], "training.aggregation=none")
    assert [weights_for(node, model)["w"] for node in range(3)] == [1, 2, 3]


@given(st.lists(st.floats(-1, 1e6), min_size=1, max_size=12), st.floats(1, 4))
def test_capped_shares_sum_to_one_and_keep_their_order(claims, cap_shares):
    shares = capped(proportional(claims), cap_shares / len(claims))
    assert shares.sum() == pytest.approx(1)
    assert shares.max() <= cap_shares / len(claims)
    assert (np.diff(shares[np.argsort(claims)]) >= -1e-12).all()
