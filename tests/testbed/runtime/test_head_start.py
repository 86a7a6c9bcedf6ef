import multiprocessing

from edgefed import load_scenario, simulate
from edgefed.base.snapshot import save_snapshot
from edgefed.runs.folder import RunFolder
from edgefed.workloads.building import build_world
from edgefed_testbed.launch.head_start import HeadStart

BRIEF = ["network.nodes=3", "evaluation.slots=10", "nodes.2.leaves_round=2"]


def measured_ahead(folder, *settings):
    world = build_world(load_scenario("scarce", [*BRIEF, *settings]))
    others = set(multiprocessing.active_children())
    with HeadStart(world, RunFolder(folder)) as head_start:
        for child in set(multiprocessing.active_children()) - others:
            child.join()
        return head_start.finish()


def test_the_other_rules_are_measured_without_the_nodes_that_leave(tmp_path):
    done = measured_ahead(tmp_path, "policy=lfu")
    assert list(done) == ["lru", "greedy", "formula"]
    expected = simulate(load_scenario("scarce", [*BRIEF, "policy=lru"])).summary
    assert (done["lru"]["cost"], done["lru"]["absent_nodes"]) == (expected["cost"], [2])


def test_a_resumed_run_measures_only_what_it_lacks(tmp_path):
    kept = {"lru": {"cost": 1.0, "absent_nodes": [2]}, "lfu": {"cost": 1.0, "absent_nodes": []}}
    save_snapshot(RunFolder(tmp_path).baselines, kept)
    assert list(measured_ahead(tmp_path)) == ["lfu", "greedy", "formula"]


def test_nothing_runs_unwatched_beside_a_users_class(tmp_path):
    assert measured_ahead(tmp_path, "market.contract=edgefed.contracts:FlatContract") == {}
