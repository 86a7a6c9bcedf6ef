"""`edgefed.run` and `edgefed.compare`, and the examples that show them."""

import subprocess
import sys

import pandas as pd
import pytest

import edgefed as library
from edgefed.policies import RULES
from edgefed.runs.folder import RunFolder
from edgefed_testbed.launch.rounds import RoundFollower
from paths import ROOT
from running import ENVIRONMENT, SMALL, read_metrics
from toy_policies import Counting

TINY = {"network.nodes": 2, "evaluation.slots": 10}


def test_a_run_takes_a_class_and_reports_each_round(tmp_path):
    rounds, scenario = [], library.Scenario().changed(SMALL | {"policy": "lru"})
    run = library.run(scenario, Counting, seed=3, out=tmp_path, on_round=rounds.append)
    direct = library.simulate(library.Scenario().changed(SMALL | {"seed": 3}))
    assert run.summary["model_sha256"] == direct.summary["model_sha256"]
    assert [each.number for each in rounds] == [1, 2, 3, 4, 5, 6, 7]
    expected = pd.DataFrame(direct.metrics).groupby("round")["cost"].mean().tolist()
    assert [each.means["cost"] for each in rounds] == pytest.approx(expected)
    assert pd.DataFrame(run.metrics).groupby("round")["cost"].mean().tolist() == expected
    costs = pd.DataFrame(run.table).set_index("policy")["cost"]
    assert costs["lru"] == library.simulate(scenario.changed({"seed": 3})).summary["cost"]
    assert "than the best rule" in repr(run) and len(repr(run).splitlines()) == 2


def test_a_rule_runs_at_every_node_and_meets_the_same_cheat(tmp_path):
    cheating = {"policy": "lru", "evaluation.slots": 60, "nodes.1.behaviour": "no-pay"}
    mixed = library.run(settings=cheating | {"nodes.0.policy": "formula"}, out=tmp_path)
    for rule in ("lru", "lfu"):
        everywhere = library.load_scenario("paper").changed(cheating | {"policy": rule})
        expected = library.simulate(everywhere).summary["cost"]
        assert mixed.summary["baselines"][rule]["cost"] == expected != mixed.summary["cost"]
    assert "1 node with another policy" in str(mixed)


def test_an_empty_section_takes_its_defaults(tmp_path):
    settings = {"policy": "lru", "evaluation.slots": 20, "daily": {}}
    assert library.run(settings=settings, out=tmp_path).scenario.daily.period_slots == 200


def test_all_baselines_are_those_that_simulate_gives(tmp_path):
    baselines = library.run(settings=SMALL, baselines="all", out=tmp_path).summary["baselines"]
    changes = {name: {"policy": name} for name in (*RULES, "clairvoyant")}
    changes |= {
        "untrained": {"training.rounds": 0},
        "unfederated": {"training.aggregation": "none"},
    }
    assert {name: each["cost"] for name, each in baselines.items()} == {
        name: library.simulate(library.Scenario().changed(SMALL | change)).summary["cost"]
        for name, change in changes.items()
    }


def test_a_round_that_a_restarted_cloud_writes_again_is_reported_once(tmp_path):
    run, told = RunFolder(tmp_path), []
    follower = RoundFollower(run, 2, lambda each: told.append((each.number, len(each.nodes))))
    first = "round,phase,node,cost\n1,train,0,1\n1,train,1,1\n"
    for text in (
        first + "2,train,0,1.25\n2,train,1,1",  # cut in the middle of a row
        first + "2,train,0,1.25\n2,train,1,1.25\n",
        first,
        first + "2,train,0,1\n2,train,1,1\n3,train,1,1\n4,evaluate,0,1\n4,evaluate,1,1\n",
    ):
        run.metrics.write_text(text)
        follower.catch_up()
    assert told == [(1, 2), (2, 2), (3, 1), (4, 2)]


def test_labels_reach_the_tables_and_the_figure_as_text(tmp_path):
    label = r"50% of $x_1$ & \input{this}"
    found = library.compare(
        policies={label: "lru", "LFU": "lfu"},
        seeds=2,
        settings=TINY,
        sweep={"network.cache_bits": [1e6, 4e6]},
        labels={"network.cache_bits": "Cache"},
        out=tmp_path,
        workers=1,
    )
    means = pd.DataFrame(found.runs).groupby(["policy", "network.cache_bits"])["cost"].mean()
    table = pd.DataFrame(found.table).set_index(["policy", "network.cache_bits"])["cost"]
    assert table.to_dict() == pytest.approx(means.to_dict())
    assert set(pd.read_csv(tmp_path / "cost.csv")["policy"]) == {label, "LFU"}
    assert '"title": "Cache"' in found.chart().to_json()
    assert repr(found).split()[:2] == ["Cache", "Policy"] and len(repr(found).splitlines()) == 5
    assert r"1,000,000 & 50\% of \$x\_1\$ \& \textbackslash{}input\{this\} & " in found.latex()
    assert (tmp_path / "table.tex").read_text() == found.latex()


def test_mistakes_are_named():
    class Local(Counting):
        pass

    for call, message in [
        (lambda: library.run(policy=Local), "outside any function"),
        (lambda: library.run(runtime="fast"), "Choose from local"),
        (lambda: library.run(settings={"nodes": 3}), "network.nodes"),
        (lambda: library.compare(policies=["lru"], labels={"lur": "LRU"}), "Did you mean 'lru'"),
        (lambda: library.compare(policies=["lru", "lfu"], labels={"lru": "lfu"}), "same label"),
        (lambda: library.compare(["lru"]), "Name the policies"),
        (lambda: library.compare(policies="lru", seeds=[1, 2]), "whole number"),
        (lambda: library.compare(policies="lru", sweep={"market.contract": "flat"}), "a list"),
    ]:
        with pytest.raises(library.InputError, match=message):
            call()


def test_the_tutorial_runs_to_its_figure(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples/tutorial.ipynb", 4)
    nbclient.execute(notebook, cwd=str(tmp_path))
    *_, figure, table = notebook.cells
    assert "image/png" in figure.outputs[0].data
    assert table.outputs[0].text.count("Thrifty (ours)") == 3


def test_tensorboard_gets_each_rounds_cost(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    command = [sys.executable, ROOT / "examples/log_to_tensorboard.py", "2"]
    subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, check=True)
    logged = reader.EventAccumulator(str(tmp_path / "runs/tensorboard")).Reload()
    [run] = tmp_path.glob("runs/paper-*")
    costs = pd.DataFrame(read_metrics(run))[["round", "cost"]].astype(float).groupby("round").mean()
    values = [event.value for event in logged.Scalars("train/cost")]
    assert values == pytest.approx(costs["cost"].tolist()[:2])
