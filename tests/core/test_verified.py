"""The default rule, on updates that share a direction and add noise of their own."""

import numpy as np
import pytest

from edgefed import Scenario, Update
from edgefed.federation.aggregator import Aggregator

NODES, LIARS = range(7), (2, 4)
FIRST = {"layer": np.zeros(300), "embedding": np.zeros((40, 5))}


def train(rule, attack, *, signal=1.0, nodes=NODES, rounds=20):
    """The last model, and the nodes that were dropped in each round."""
    aggregator = Aggregator(Scenario().changed({"training.aggregation": rule}), FIRST)
    dropped = []
    for number in range(1, rounds + 1):
        updates = []
        for node, (sent, _) in aggregator.assign(number, nodes).items():
            rng = np.random.default_rng([number, node])
            step = {name: signal + rng.normal(size=x.shape) for name, x in sent.items()}
            claim = 10 + node
            if attack and node in LIARS:
                step, claim = {name: attack(name, x, number) for name, x in step.items()}, 10**6
            weights = {name: sent[name] + step[name] for name in sent}
            updates.append(Update(node, weights, claim, claim, samples_seen=10 + node))
        events = aggregator.take(number, updates).events
        dropped.append({event["node"] for event in events if event["event"] == "update dropped"})
    return np.concatenate([x.ravel() for x in aggregator.models.shared.values()]), dropped


@pytest.mark.parametrize("signal", [1.0, 0.1, 0.0])
def test_honest_nodes_get_fedavg(signal):
    model, dropped = train("verified", None, signal=signal)
    assert not any(dropped)
    assert (model == train("fedavg", None, signal=signal)[0]).all()


@pytest.mark.parametrize(
    "attack",
    [
        lambda name, step, number: -step,
        lambda name, step, number: 10 * step,
        lambda name, step, number: 1e200 * step,
        lambda name, step, number: -step if name == "embedding" else step,
    ],
    ids=["reversed", "scaled", "overflowing", "reversed in the embedding alone"],
)
def test_liars_count_as_little_as_if_they_were_absent(attack):
    model, dropped = train("verified", attack)
    assert dropped == [set(LIARS)] * 20
    assert (model == train("fedavg", None, nodes=set(NODES) - set(LIARS))[0]).all()


def test_a_node_that_turns_is_dropped_and_is_taken_back_when_it_mends():
    def turning(name, step, number):
        return -step if 6 <= number <= 40 else step

    _, dropped = train("verified", turning, rounds=48)
    assert not any(dropped[:5] + dropped[45:])
    assert dropped[35:40] == [set(LIARS)] * 5


def test_two_busy_nodes_may_balance_five_idle_ones_once_the_model_has_converged():
    aggregator = Aggregator(Scenario(), FIRST)
    for number in range(1, 21):
        updates = []
        for node, (sent, _) in aggregator.assign(number, NODES).items():
            rng, busy = np.random.default_rng([number, node]), node in LIARS
            pull = -1 if busy and number > 10 else 1
            weights = {name: x + pull + rng.normal(0, 0.1, x.shape) for name, x in sent.items()}
            updates.append(Update(node, weights, 0, 0, samples_seen=50 if busy else 20))
        assert not aggregator.take(number, updates).events


def test_a_somewhat_long_update_is_shortened():
    model, dropped = train("verified", lambda name, step, number: 2.5 * step, rounds=1)
    assert not any(dropped)
    # The liars have 26 of 91 requests, and are held to 1.5 times the median length.
    assert model.mean() == pytest.approx((65 + 26 * 1.5) / 91, rel=0.05)
