"""Strategies, schedules and cheats as separate processes, and what recovery must refuse."""

import json
import shutil

import pytest

from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed_ledger.audit import audit_run
from running import ENVIRONMENT, SMALL, paused_run, read_metrics, run_arguments

# Everything that carries state from one round to the next, at once.
UNRULY = SMALL | {
    "network.nodes": 5,
    "training.rounds": 8,
    "training.participants": 3,
    "training.aggregation": "flwr.serverapp.strategy:FedAdam",
    "market.credit_limit": 3,
    "market.first_ban_slots": 20,
    "evaluation.slots": 50,
    "nodes.0.slowness": 3,
    "nodes.1.behaviour": ["no-pay", "noise"],
    "nodes.2.behaviour": ["false-cache", "false-interest"],
    "nodes.3.joins_round": 3,
    "nodes.4.leaves_round": 6,
}
RESUME = "--resume", "--policy", SMALL["policy"]


def test_processes_that_are_killed_and_resumed_end_as_an_inline_run_does(edgefed, tmp_path):
    with paused_run(tmp_path, UNRULY, 5) as live:
        live.kill_outright()
    edgefed("run", "--out", tmp_path, *RESUME, env=ENVIRONMENT)
    summary, inline = live.folder.read_summary(), simulate(load_scenario().changed(UNRULY)).summary
    for ours, theirs in [(summary, inline), *zip(summary["nodes"], inline["nodes"], strict=True)]:
        expected = {key: value for key, value in theirs.items() if key != "nodes"}
        assert {key: ours[key] for key in expected} == expected
    audit = audit_run(tmp_path)
    assert audit.trades - audit.void_trades == summary["trades"]
    assert audit.void_trades == summary["void_trades"] > 0
    assert list(audit.earned_micro[:4]) == [round(n["earned"] * 1e6) for n in summary["nodes"]]
    assert {event["node"] for event in live.events("node shut out")} == {1, 2}


def test_a_straggler_alone_is_left_out_and_rejoins(edgefed, tmp_path):
    settings = {"policy": "slips:Straggles", "training.rounds": 40, "runtime.pace_s": 0.15}
    arguments = run_arguments(tmp_path, SMALL | settings | {"runtime.slot_deadline_s": 2}, "--json")
    summary = json.loads(edgefed(*arguments, env=ENVIRONMENT).stdout)
    events = [(e["event"], e["node"]) for e in RunFolder(tmp_path).read_events() if "node" in e]
    assert events == [("node left out", 0), ("node rejoined", 0)]
    assert summary["missed_rounds"] == 3 * 41 - len(read_metrics(tmp_path)) > 0
    assert summary["absent_nodes"] == []


@pytest.fixture(scope="module")
def stopped_in_round_4(tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped") / "run"
    with paused_run(out, SMALL, 4) as live:
        live.kill_outright()
    return out


@pytest.mark.parametrize(
    ("lost", "message"),
    [("node-1", "round-3.safetensors is missing"), ("cloud", "checkpoints")],
)
def test_a_run_that_lost_a_checkpoint_is_not_resumed(
    edgefed, tmp_path, stopped_in_round_4, lost, message
):
    run = RunFolder(shutil.copytree(stopped_in_round_4, tmp_path / "run"))
    shutil.move(run.checkpoints(lost), tmp_path / "kept")
    failed = edgefed("run", "--out", run.path, *RESUME, env=ENVIRONMENT, expect=1)
    assert message in failed.stderr

    shutil.rmtree(run.checkpoints(lost), ignore_errors=True)
    shutil.move(tmp_path / "kept", run.checkpoints(lost))
    edgefed("run", "--out", run.path, *RESUME, env=ENVIRONMENT)
    undisturbed = simulate(load_scenario().changed(SMALL)).summary
    assert run.read_summary()["model_sha256"] == undisturbed["model_sha256"]
    assert [int(row["round"]) for row in read_metrics(run.path)] == sorted(3 * list(range(1, 8)))
