"""Who trains, who is late, and nodes whose models differ, with models worked out by hand."""

import numpy as np
import pytest

import edgefed
from edgefed.base.model import weights_for
from running import SMALL

EQUAL = "toy_policies:Equal"


def run(**changes):
    """Under `Stepping`, node n adds n + 1 to each of its weights in every round."""
    base = SMALL | {"policy": "toy_policies:Stepping", "training.aggregation": EQUAL}
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return edgefed.simulate(edgefed.load_scenario().changed(base | changes))


def chosen(outcome, number):
    return [row["node"] for row in outcome.metrics if row["round"] == number and row["weight"]]


def test_participants_are_drawn_from_the_seed_and_the_others_go_on_trading():
    outcome = run(training__participants=1, training__rounds=12)
    draws = [chosen(outcome, number) for number in range(1, 13)]
    assert {node for [node] in draws} == {0, 1, 2}
    assert outcome.model["body"][0] == sum(node + 1 for [node] in draws)
    assert all(row["trades"] for row in outcome.metrics)
    other = run(training__participants=1, training__rounds=12, seed=1)
    assert [chosen(other, number) for number in range(1, 13)] != draws


def test_nodes_join_and_leave_on_their_schedule():
    outcome = run(nodes__0__joins_round=3, nodes__2__leaves_round=5)
    assert [chosen(outcome, n) for n in (2, 3, 4, 5)] == [[1, 2], [0, 1, 2], [0, 1, 2], [0, 1]]
    assert outcome.model["body"][0] == pytest.approx(2 * 2.5 + 2 * 2 + 2 * 1.5)
    assert (outcome.summary["absent_nodes"], outcome.summary["missed_rounds"]) == ([2], 0)
    back = run(nodes__2__leaves_round=2, nodes__2__joins_round=4)
    assert [2 in chosen(back, number) for number in (1, 2, 3, 4)] == [True, False, False, True]


def test_a_late_update_is_moved_onto_the_new_model_and_shortened():
    outcome = run(nodes__2__slowness=2.5, training__rounds=4)
    assert [chosen(outcome, number) for number in range(1, 5)] == [[0, 1]] * 2 + [[0, 1, 2], [0, 1]]
    assert outcome.model["body"][0] == pytest.approx(3 * 1.5 + (1 + 2 + 3 / np.sqrt(3)) / 3)
    strict = run(nodes__2__slowness=2.5, training__rounds=4, training__max_staleness=1)
    assert (strict.model["body"][0], strict.summary["dropped_updates"]) == (4 * 1.5, 1)


def test_updates_wait_until_the_buffer_is_full():
    outcome = run(nodes__2__slowness=2, training__buffer=3, training__rounds=4)
    assert [chosen(outcome, number) for number in range(1, 5)] == [[], [0, 1, 2]] * 2
    assert outcome.model["body"][0] == pytest.approx(4)


def test_personal_layers_stay_with_their_node():
    model = run(training__personal=["he*"]).model
    for node in range(3):
        own = weights_for(node, model)
        assert (own["body"][0], own["head"][0]) == pytest.approx((6 * 2, 6 * (node + 1)))
    with pytest.raises(edgefed.InputError, match="matches none of node 0's weights"):
        run(training__personal=["tail"])


def test_each_entry_is_the_mean_of_the_nodes_that_are_wide_enough_to_have_it():
    model = run(nodes__0__agent__width=1, nodes__2__agent__width=3).model
    assert model["body"] == pytest.approx([6 * 2, 6 * 2.5, 6 * 3])
    assert weights_for(0, model)["body"] == pytest.approx([12])
    assert weights_for(1, model)["body"] == pytest.approx([12, 15])


def test_a_node_may_run_a_rule_or_another_learner():
    outcome = run(nodes__0__policy="lfu", nodes__2__policy="slips:Counters")
    assert outcome.model["body"][0] == 6 * 2
    assert weights_for(2, outcome.model)["counts"].tolist() == list(range(1, 9))
    # Where the scenario's policy is a rule, the nodes that learn still federate.
    stepping = "toy_policies:Stepping"
    outcome = run(policy="lfu", nodes__1__policy=stepping, nodes__2__policy=stepping)
    assert outcome.model["body"][0] == 6 * 2.5


def test_a_model_for_each_node_does_not_pass_for_one_of_a_larger_network():
    model = run(training__aggregation="none").model
    larger = SMALL | {"policy": "toy_policies:Stepping", "network.nodes": 4}
    with pytest.raises(edgefed.InputError, match="no weights for node 3"):
        edgefed.simulate(edgefed.load_scenario().changed(larger), model)
