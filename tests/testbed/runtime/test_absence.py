"""Figures over different nodes never stand side by side."""

import pytest

from edgefed import compare, load_model, load_scenario, simulate
from edgefed import run as run_here
from edgefed.runs.folder import RunFolder
from edgefed_testbed.experiments.evaluation import evaluate_model
from edgefed_testbed.report import build_page
from running import ENVIRONMENT, SMALL, run_arguments

# The busiest node freezes for good, as a process does and the baselines do not.
FREEZING = """
import os, signal, slips

class Freezes(slips.Plain):
    def act(self, view):
        if view.slot == 3 and self.site.node == 0 and "EDGEFED_MEMBER" in os.environ:
            os.kill(os.getpid(), signal.SIGSTOP)
        return super().act(view)
"""
SETTINGS = {
    "network.nodes": 4,
    "network.users": [200, 10, 10, 10],
    "evaluation.slots": 10,
    "runtime.slot_deadline_s": 2,
    "runtime.wait_s": 5,
}


def test_baselines_lose_the_node_that_the_run_lost(edgefed, tmp_path):
    (tmp_path / "mine.py").write_text(FREEZING)
    run = RunFolder(tmp_path / "run")
    arguments = run_arguments(run.path, SETTINGS, "--policy=mine:Freezes")
    printed = edgefed(*arguments, env=ENVIRONMENT, cwd=tmp_path).stdout
    assert "This run had node 0 absent from the evaluation" in printed

    summary, lfu = run.read_summary(), load_scenario().changed(SETTINGS | {"policy": "lfu"})
    everyone = simulate(lfu).summary
    others = sum(node["cost"] for node in everyone["nodes"][1:]) / 3
    # Not exactly, since the other three have also lost a neighbour.
    assert summary["baselines"]["lfu"]["cost"] == pytest.approx(others, rel=0.5)
    assert everyone["cost"] > 2 * others
    page = build_page(run.path)
    assert "node 0 absent" in page.warnings[0] and "only 3 of 4 nodes" in page.tiles[0].note

    # As 0.2.0 left such a run: with baselines over all four nodes.
    run.write_summary(summary | {"baselines": {"lfu": {"cost": everyone["cost"]}}})
    assert not [tile for tile in build_page(run.path).tiles if tile.label.startswith("Against")]


def test_a_comparison_leaves_out_of_all_what_one_entry_lacks(tmp_path):
    settings = {key: x for key, x in SETTINGS.items() if not key.startswith("runtime")}
    found = compare(
        policies=["lfu", "lfu@nodes.0.leaves_round=1"], seeds=1, settings=settings, out=tmp_path
    )
    whole, lacking = found.table
    assert whole["cost"] == lacking["cost"] and whole["absent_nodes"] == [0]
    assert repr(found).count("node 0 absent from the evaluation") == 2


def test_nodes_that_differ_are_reported_and_evaluated_as_they_ran(tmp_path):
    own = {"nodes.0.behaviour": "no-pay", "nodes.1.policy": "lru", "nodes.2.leaves_round": 3}
    settings = SMALL | {"network.nodes": 4, "training.rounds": 3}
    summary = run_here(settings=settings | own, out=tmp_path).summary
    assert summary["baselines"]["lfu"]["absent_nodes"] == [2]
    honest = simulate(
        load_scenario().changed(settings | own | {"nodes.0.behaviour": []}),
        load_model(tmp_path / "model.safetensors")[0],
    )
    gain = summary["nodes"][0]["profit"] - honest.summary["nodes"][0]["profit"]
    assert summary["nodes"][0]["deviation_gain"] == gain != 0
    assert "trades void" in build_page(tmp_path).warnings[0]

    again = [f"{key}={x}" for key, x in (settings | own).items() if not key.endswith("policy")]
    assert evaluate_model(tmp_path, "paper", SMALL["policy"], again)[1]["cost"] == summary["cost"]
