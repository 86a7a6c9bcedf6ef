"""Whole runs with real processes, and nothing going wrong but the user."""

import json
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from edgefed.base.model import load_model, model_sha256
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed_ledger.audit import audit_run
from running import ENVIRONMENT, SMALL, is_gone, paused_run, read_metrics, run_arguments, wait_for

LARGE_CACHES = ["--set=tasks.kinds=100000", "--set=network.cache_share=1"]
BICC = {"training.rounds": 3, "evaluation.slots": 20}


@pytest.fixture(scope="module")
def run(edgefed, tmp_path_factory):
    def run(settings, *more):
        out = tmp_path_factory.mktemp("run")
        printed = edgefed(*run_arguments(out, settings, "--json", *more), env=ENVIRONMENT).stdout
        return out, json.loads(printed)

    return run


@pytest.fixture(scope="module")
def finished(run):
    return run(BICC)


def test_one_seed_gives_one_model_in_local_and_inline(run, finished):
    out, local = finished
    _, again = run(BICC)
    _, inline = run(BICC, "--runtime=inline")
    for key in ("model_sha256", "cost", "trades", "nodes", "baselines"):
        assert local[key] == again[key] == inline[key]
    assert model_sha256(load_model(out / "model.safetensors")[0]) == local["model_sha256"]
    other_seed = simulate(load_scenario().changed(BICC | {"seed": 1}))
    assert other_seed.summary["model_sha256"] != local["model_sha256"]


@pytest.mark.parametrize(
    "settings",
    [
        {"market.credit_limit": 0.3, "market.refusing": [1], "training.aggregation": "fedavg"},
        {"training.aggregation": "none", "market.contract": "flat", "network.neighbours": 1},
        {"policy": "lfu", "network.users": [0, 5, 30]},
        {"network.nodes": 1},
    ],
    ids=["credit", "no aggregation", "no learner", "one node"],
)
def test_other_settings_agree_between_the_runtimes(run, settings):
    _, local = run(SMALL | settings)
    inline = simulate(load_scenario().changed(SMALL | settings)).summary
    assert [local[key] for key in ("model_sha256", "cost", "trades")] == [
        inline[key] for key in ("model_sha256", "cost", "trades")
    ]
    assert local["audit"]["void_trades"] == 0


def test_the_ledger_holds_what_the_nodes_report(finished):
    out, _ = finished
    rows, audit = read_metrics(out), audit_run(out)
    assert audit.trades == sum(int(row["trades"]) for row in rows) > 10_000
    assert audit.void_trades == 0
    for phase, balances in audit.balances.items():
        reported = np.zeros(7, int)
        for row in rows:
            if row["phase"] == phase:
                reported[int(row["node"])] += round(
                    1e6 * (float(row["earned"]) - float(row["spent"]))
                )
        assert balances.sum(axis=0).tolist() == reported.tolist()
        assert reported.any()


def test_a_round_is_split_into_computing_waiting_and_communication(finished):
    rows = read_metrics(finished[0])
    assert len(rows) == 7 * 4
    for column in ("compute_s", "wait_s", "comm_s"):
        assert all(row[column] != "" for row in rows)
    # At least 12 cached results of each of 4 replicas, in each of 20 orders, at 21 bytes a row.
    assert all(float(row["bytes_sent"]) > 12 * 4 * 20 * 21 for row in rows)


def test_a_damaged_ledger_fails_the_run_and_says_so_in_its_summary(edgefed, finished, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "copy")
    with closing(sqlite3.connect(out / "ledger.sqlite")) as ledger, ledger:
        ledger.execute("UPDATE entries SET trades = substr(trades, 38) WHERE position = 5")
    assert "failed at slot 4" in edgefed("run", "--resume", "--out", out, expect=1).stderr
    summary = json.loads((out / "summary.json").read_text())
    assert summary["audit"]["verified"] is False
    assert summary["nodes"] == finished[1]["nodes"]


def test_a_summary_that_the_ledger_contradicts_fails_the_audit(edgefed, finished, tmp_path):
    run = RunFolder(shutil.copytree(finished[0], tmp_path / "copy"))
    summary = run.read_summary()
    summary["nodes"][2]["earned"] += 1e-6
    run.write_summary(summary)
    assert "'earned' of node 2" in edgefed("run", "--resume", "--out", run.path, expect=1).stderr


def test_a_finished_folder_holds_no_private_key(finished):
    assert (finished[0] / "genesis.json").exists()
    assert not list(finished[0].rglob("*.key"))


def test_weights_match_those_worked_out_by_hand(run):
    settings = {"policy": "toy_policies:Scripted", "network.nodes": 5, "training.rounds": 5}
    out, _ = run(SMALL | settings | {"training.aggregation": "contribution"})
    by_hand = [
        [1 / 8, 3 / 8, 1 / 2, 0, 0],
        [0.2, 0.2, 0.2, 0.2, 0.2],
        [0, 1 / 8, 0, 3 / 8, 1 / 2],
        [0.6, 0.175, 0.075, 0.075, 0.075],
        [0, 0, 1 / 4, 1 / 4, 1 / 2],
    ]
    weights = [float(row["weight"]) for row in read_metrics(out) if row["phase"] == "train"]
    assert weights == pytest.approx(np.ravel(by_hand))
    model, _ = load_model(out / "model.safetensors")
    assert model["value"] == pytest.approx(1 + 2.375 + 3 + 4.25 + 1.85 + 4.25)
    events = [json.loads(line) for line in (out / "events.jsonl").read_text().splitlines()]
    assert [(event["round"], event["node"], event["event"]) for event in events] == [
        (3, 0, "update dropped"),
        (3, 2, "update dropped"),
        (4, 0, "weight capped"),
        (5, 0, "update dropped"),
        (5, 1, "update dropped"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "training.round=3"], "Did you mean 'training.rounds'?"),
        (["--set", "network.cache_bits=-1"], "network.cache_bits is -1"),
        (["--policy", "gredy"], "Did you mean 'greedy'?"),
        (["--policy", "lfu", "--set", "agent.speed=1"], "no key 'speed'"),
        (["--policy", "planner"], "--runtime inline"),
        (["--set", "runtime.rounds=stock"], "--runtime flower"),
        (["--set", "network.users=99999", "--set", "training.replicas=99"], "users at most"),
        (["--policy=lfu", *LARGE_CACHES, "--set=evaluation.replicas=99"], "results at most"),
        (["--resume"], "holds no run to resume"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(edgefed, tmp_path, arguments, message):
    errors = edgefed("run", "--out", tmp_path / "new", *arguments, expect=2).stderr
    assert message in errors
    assert errors.count("\n") == 1
    assert not (tmp_path / "new").exists()


def test_a_used_folder_is_left_alone(edgefed, tmp_path):
    (tmp_path / "scenario.toml").write_text("mine")
    assert "already in use" in edgefed("run", "--out", tmp_path, expect=2).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_help_and_a_scenario_error_load_nothing_heavy():
    program = (
        "import sys; from edgefed_testbed.cli import main\n"
        "sys.argv = ['edgefed', 'run', '--set', 'nodes=3']\n"
        "try: main()\n"
        "finally: print({'numpy', 'numba', 'torch', 'flwr', 'grpc'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "set()\n")


def test_a_slot_too_large_for_a_message_fails_with_the_fix(edgefed, tmp_path):
    settings = {"policy": "lfu", "network.nodes": 1, "evaluation.replicas": 18}
    errors = edgefed(*run_arguments(tmp_path, settings, *LARGE_CACHES), expect=1).stderr
    assert "the limit is 32. Use fewer replicas" in errors


def test_a_bug_in_a_policy_fails_the_run_and_names_the_log(edgefed, tmp_path):
    arguments = run_arguments(tmp_path, SMALL | {"policy": "toy_policies:Crashing"})
    errors = edgefed(*arguments, env=ENVIRONMENT, expect=1).stderr
    assert "node-1 failed: The policy Crashing failed in toy_policies.py, line " in errors
    assert "ZeroDivisionError: a bug in the policy" in errors


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_launcher_leaves_no_process_and_a_sound_ledger(edgefed, tmp_path, stop):
    with paused_run(tmp_path, SMALL, 3) as live:
        children = live.children()
        assert len(children) >= 5
        live.launcher.send_signal(stop)
        errors = live.finish(expect=130 if stop == signal.SIGINT else -stop)
        wait_for(lambda: all(map(is_gone, children)), "the processes to end", timeout_s=30)
    assert ("--resume" in errors) == (stop == signal.SIGINT)
    assert audit_run(tmp_path).slots >= 16
    if stop == signal.SIGINT:
        live.release()
        advice = shlex.split(errors.partition("To carry on: edgefed")[2])
        assert "Ledger verified" in edgefed(*advice, env=ENVIRONMENT).stdout
