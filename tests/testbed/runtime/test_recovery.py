"""Runs that lose a process in mid-round."""

from signal import SIGKILL, SIGTERM

import pytest

from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed_ledger.audit import audit_run
from running import ENVIRONMENT, SMALL, paused_run, read_metrics, wait_for


@pytest.fixture(scope="module")
def undisturbed():
    return simulate(load_scenario().changed(SMALL)).summary


def assert_as_if_undisturbed(out, summary, undisturbed):
    """The same model, and in the ledger every trade once: none lost and none paid twice."""
    assert summary["model_sha256"] == undisturbed["model_sha256"]
    audit = audit_run(out)
    assert (audit.trades, audit.void_trades) == (undisturbed["trades"], 0)
    assert list(audit.spent_micro) == [round(n["spent"] * 1e6) for n in undisturbed["nodes"]]
    assert [int(row["round"]) for row in read_metrics(out)] == sorted(3 * list(range(1, 8)))


@pytest.mark.parametrize(
    ("victim", "round_number", "blow"),
    [
        ("cloud", 3, SIGKILL),
        ("ledger", 3, SIGKILL),
        ("ledger", 3, SIGTERM),
        ("cloud", 7, SIGKILL),
        ("node-2", 7, SIGKILL),
    ],
)
def test_a_killed_process_changes_nothing(tmp_path, undisturbed, victim, round_number, blow):
    """Round 7 is the evaluation, which is played again if a node drops out of it."""
    with paused_run(tmp_path, SMALL, round_number) as live:
        live.process(victim).send_signal(blow)
        wait_for(lambda: live.events("process restarted"), "the restart")
        live.release()
        assert_as_if_undisturbed(tmp_path, live.finish(), undisturbed)


def test_an_evaluation_longer_than_the_clouds_patience_may_break_twice(tmp_path, undisturbed):
    with paused_run(tmp_path, SMALL | {"runtime.wait_s": 15}, 7) as live:
        # The hold stays, so that each of these two tries lasts for the whole of `wait_s`.
        for tries in (1, 2):
            live.process("node-2").kill()
            wait_for(lambda n=tries: len(live.events("held")) > n or live.launcher.poll(), "a try")
        live.release()
        assert_as_if_undisturbed(tmp_path, live.finish(), undisturbed)
    assert len(live.events("round abandoned")) == 2


def test_a_killed_node_rejoins_and_only_its_last_slot_is_void(tmp_path):
    with paused_run(tmp_path, SMALL | {"training.rounds": 12}, 3) as live:
        live.process("node-1").kill()
        wait_for(lambda: live.events("process restarted"), "the restart")
        live.release()
        summary = live.finish()
    assert [(e["round"], e["node"]) for e in live.events("node left out")] == [(3, 1)]
    assert [e["node"] for e in live.events("node rejoined")] == [1]
    assert summary["absent_nodes"] == []
    assert "is gone" not in live.folder.log("node-1").read_text()

    audit, rows = audit_run(tmp_path), read_metrics(tmp_path)
    assert audit.void_trades == sum(event["count"] for event in live.events("trades void"))
    assert audit.reversed_trades == 0
    # The others reported all that they bought. Node 1 never reported its half of round 3.
    unreported = audit.trades - sum(int(row["trades"]) for row in rows)
    assert 0 <= unreported <= 5 * 2 * 20
    assert audit.void_trades <= 3 * 2 * 20


def test_a_run_killed_outright_resumes_to_the_same_model(edgefed, tmp_path):
    settings = {"network.nodes": 3, "training.rounds": 6, "evaluation.slots": 16}
    with paused_run(tmp_path, settings, 4) as live:
        live.kill_outright()
    refused = edgefed("run", "--resume", "--out", tmp_path, "--seed", 5, expect=2)
    assert "other settings for seed" in refused.stderr
    edgefed("run", "--resume", "--out", tmp_path)
    undisturbed = simulate(load_scenario().changed(settings)).summary
    assert_as_if_undisturbed(tmp_path, live.folder.read_summary(), undisturbed)
    assert audit_run(tmp_path).reversed_trades > 0


def test_below_the_quorum_a_run_fails_naming_the_missing_and_can_resume(
    edgefed, tmp_path, undisturbed
):
    patience = {"runtime.slot_deadline_s": 2, "runtime.wait_s": 15}
    with paused_run(tmp_path, SMALL | patience, 3) as live:
        for name in ("node-0", "node-2"):
            live.process(name).suspend()
        live.release()
        assert "Missing: node-0, node-2." in live.finish(expect=1)
    resume = ["run", "--resume", "--out", tmp_path, "--set", "runtime.slot_deadline_s=20"]
    assert "If you trust it" in edgefed(*resume, env=ENVIRONMENT, expect=2).stderr
    edgefed(*resume, "--policy", SMALL["policy"], env=ENVIRONMENT)
    assert_as_if_undisturbed(tmp_path, live.folder.read_summary(), undisturbed)


def test_losing_a_node_for_a_fifth_of_the_rounds_costs_under_five_percent(tmp_path):
    scenario = load_scenario()
    fifth = scenario.training.rounds // 5
    with paused_run(tmp_path, {"runtime.slot_deadline_s": 8, "runtime.pace_s": 0}, fifth) as live:
        node = live.process("node-3")
        node.suspend()
        live.pause_in_round(2 * fifth - 1)
        node.resume()
        wait_for(lambda: "Reconnecting" in live.folder.log("node-3").read_text(), "the node")
        live.release()
        summary = live.finish()
    rounds_played = {row["round"] for row in read_metrics(tmp_path) if row["node"] == "3"}
    assert len(rounds_played) <= scenario.training.rounds + 1 - fifth
    assert summary["absent_nodes"] == []
    assert summary["cost"] < 1.05 * simulate(scenario).summary["cost"]


def test_an_inline_run_goes_on_from_its_checkpoint(tmp_path, undisturbed, monkeypatch):
    from edgefed.runs.folder import RunFolder
    from edgefed.workloads.building import build_world
    from edgefed_testbed.launch import inline

    monkeypatch.setattr(inline, "CHECKPOINT_EVERY_S", 0)
    world, folder, rounds = build_world(load_scenario().changed(SMALL)), RunFolder(tmp_path), []

    def stop_after_three():
        rounds.append(1)
        if len(rounds) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        inline.run_inline(world, folder, stop_after_three)
    inline.run_inline(world, folder, stop_after_three)
    assert len(rounds) == 7
    assert folder.read_summary()["model_sha256"] == undisturbed["model_sha256"]
