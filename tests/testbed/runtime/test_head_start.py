from edgefed import load_scenario, simulate
from edgefed.workloads.building import build_world
from edgefed_testbed.launch.head_start import HeadStart

BRIEF = ["network.nodes=3", "evaluation.slots=10", "nodes.2.leaves_round=2"]


def measured_ahead(*settings):
    with HeadStart(build_world(load_scenario("scarce", [*BRIEF, *settings]))) as head_start:
        head_start._child.join()
        return head_start.finish()


def test_the_other_rules_are_measured_without_the_nodes_that_leave():
    done = measured_ahead("policy=lfu")
    assert list(done) == ["lru", "greedy", "formula"]
    expected = simulate(load_scenario("scarce", [*BRIEF, "policy=lru"])).summary
    assert (done["lru"]["cost"], done["lru"]["absent_nodes"]) == (expected["cost"], [2])


def test_nothing_runs_unwatched_beside_a_users_class():
    assert measured_ahead("market.contract=edgefed.contracts:FlatContract") == {}
