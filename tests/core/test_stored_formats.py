"""A folder that version 1 of every format wrote. Later versions must still open all of it."""

import shutil
from pathlib import Path

import pytest

from edgefed.base.model import load_model, model_sha256
from edgefed.base.snapshot import load_snapshot
from edgefed.node.node import open_nodes
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.world import load_world
from edgefed_ledger.audit import audit_run
from edgefed_testbed.report import write_report


@pytest.fixture
def run(tmp_path):
    return RunFolder(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run"))


@pytest.fixture
def world(run):
    return load_world(load_scenario(run.scenario), run.world)


def test_its_ledger_verifies(run):
    assert audit_run(run.path).trades == run.read_summary()["trades"] > 0


def test_its_model_gives_its_cost(run, world):
    model, summary = load_model(run.model)[0], run.read_summary()
    assert model_sha256(model) == summary["model_sha256"]
    # Another processor may round a score the other way.
    assert simulate(world, model).summary["cost"] == pytest.approx(summary["cost"], rel=0.02)


def test_its_checkpoints_load(run, world):
    cloud = run.load_progress()["federation"]
    assert model_sha256(cloud["model"]) == run.read_summary()["model_sha256"]
    [node] = open_nodes(world, schedule_round(world.scenario, 2), [0])
    first_model = model_sha256(node.policy.weights())
    node.load_state(load_snapshot(run.checkpoints("node-0") / "round-1.safetensors"))
    assert model_sha256(node.policy.weights()) != first_model


def test_its_report_is_drawn(run):
    assert f"{run.read_summary()['cost']:.4g}" in write_report(run.path).read_text()
