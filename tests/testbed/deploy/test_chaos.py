"""`edgefed chaos`."""

import json
import os
import re

import pytest

from containers import IMAGE
from edgefed.runs.folder import RunFolder
from edgefed_testbed.deploy.plan import load_plan
from paths import ROOT
from running import ENVIRONMENT, SMALL, read_metrics

SETTINGS = SMALL | {"training.rounds": 12, "runtime.slot_deadline_s": 5, "runtime.wait_s": 600}
PLAN = f"""
set = {json.dumps([f"{key}={value}" for key, value in SETTINGS.items()])}
faults = [
    {{action = "disconnect", member = "node-1", round = 2, restore_round = 4}},
    {{action = "kill", member = "cloud", round = 5, restore_after_s = 1}},
    {{action = "kill", member = "ledger", round = 6, restore_after_s = 1}},
    {{action = "pause", member = "node-0", round = 7, restore_round = 8}},
    {{action = "kill", member = "node-2", round = 12, restore_after_s = 1}},
]
"""


def chaos(edgefed, folder, text, *more, **options):
    (folder / "plan.toml").write_text(text)
    arguments = "chaos", folder / "plan.toml", "--out", folder / "out", *more
    return edgefed(*arguments, env=ENVIRONMENT | options.pop("env", {}), **options)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"node-1"', '"node-3"', "The last node is node-2"),
        ('"node-1"', '"postgres"', "is no member"),
        ('"disconnect"', '"remove"', "'kill', 'pause' or 'disconnect'"),
        ("round = 12,", "round = 14,", "there is no round 14"),
        ("restore_round = 4", "restore_round = 2", "must come after round 2"),
        ("round = 5, restore_after_s = 1", "round = 5, restore_round = 6", "without the cloud"),
        ("round = 7,", "round = 7, restore_after_s = 1,", "not both"),
        ('"node-0", round = 7', '"node-1", round = 3', "node-1 is still down in round 3"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(edgefed, tmp_path, old, new, cause):
    assert cause in chaos(edgefed, tmp_path, PLAN.replace(old, new), expect=2).stderr
    assert not (tmp_path / "out").exists()


def test_the_examples_fit_their_scenarios():
    assert load_plan(ROOT / "examples/chaos-live.toml")[1].functions
    plan, _ = load_plan(ROOT / "examples/chaos.toml")
    assert {fault.action for fault in plan.faults} == {"kill", "pause", "disconnect"}


@pytest.mark.timeout(2400)
def test_a_run_survives_every_kind_of_fault(clone, engine, edgefed, tmp_path):
    labels = {"com.docker.compose.project": "test-bystander", "com.docker.compose.service": "cloud"}
    bystander = engine.containers.run(
        IMAGE, entrypoint=["sleep", "2400"], labels=labels, network_mode="none", detach=True
    )
    try:
        done = chaos(edgefed, tmp_path, PLAN, "--json", cwd=clone, env=image_settings())
        bystander.reload()
        assert bystander.status == "running"
    finally:
        bystander.remove(force=True)

    report, run = json.loads(done.stdout), RunFolder(tmp_path / "out")
    assert json.loads((run.path / "chaos.json").read_text()) == report
    edgefed("ledger", "verify", run.path)
    assert report["absent_nodes"] == []
    assert report["void_trades"] > 0
    assert report["reversed_trades"] > 0
    assert report["cost"] == run.read_summary()["cost"] != report["cost_without_faults"]

    played = {(int(row["round"]), f"node-{row['node']}") for row in read_metrics(run.path)}
    assert len(report["faults"]) == 5
    for fault in report["faults"]:
        assert fault["recovery_s"] is not None
        if fault["member"].startswith("node"):
            assert (fault["round"], fault["member"]) not in played
            assert (fault["back_in_round"], fault["member"]) in played
    left_out = [event for event in run.read_events() if event["event"] == "node left out"]
    assert (left_out[0]["node"], left_out[0]["round"]) == (1, 2)

    [project] = set(re.findall(r"edgefed-[0-9a-f]{12}", done.stderr))
    own = {"label": f"com.docker.compose.project={project}"}
    for kind in engine.volumes, engine.networks:
        assert kind.list(filters=own) == []
    assert engine.containers.list(all=True, filters=own) == []


def image_settings():
    return {key: value for key, value in os.environ.items() if key.startswith("EDGEFED_")}
