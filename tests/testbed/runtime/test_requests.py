"""Which folder and runtime a run gets, and what is refused before it starts."""

import multiprocessing
import shlex
import shutil
import sqlite3
import time
from types import SimpleNamespace

import pytest

from edgefed.base.errors import InputError, RunError
from edgefed.runs.files import RunFiles
from edgefed.runs.folder import RunFolder
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from edgefed_testbed.launch import RuntimeName
from edgefed_testbed.launch.locking import locked
from edgefed_testbed.launch.prepare import claim_folder
from edgefed_testbed.launch.request import new_request, resume_command, resume_request
from edgefed_testbed.launch.supervisor import Supervisor


def test_runs_that_start_together_get_a_folder_each():
    assert len({new_request(None, [], None, None).out for _ in range(5)}) == 5


def test_a_folder_that_another_run_filled_meanwhile_is_left_alone(tmp_path):
    first, second = (new_request(None, [f"seed={seed}"], tmp_path, None) for seed in (1, 2))
    with claim_folder(first, build_world(first.scenario)):
        pass
    with (
        pytest.raises(InputError, match="already in use"),
        claim_folder(second, build_world(second.scenario)),
    ):
        pass
    assert resume_request(None, [], tmp_path, None).scenario.seed == 1


def test_a_taken_lock_names_the_orphan_that_holds_it(tmp_path):
    with locked(tmp_path, "Taken."):
        orphan = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        orphan.start()
    try:
        with pytest.raises(InputError, match=f"kill {orphan.pid}$"), locked(tmp_path, "Taken."):
            pass
    finally:
        orphan.kill()


def test_a_failure_keeps_its_cause_when_its_log_cannot_be_written(tmp_path, monkeypatch):
    def fail():
        raise sqlite3.OperationalError("disk I/O error")

    run = RunFolder(tmp_path)
    run.log("ledger").parent.mkdir()
    run.log("ledger").symlink_to("/dev/full")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=4096))
    with (
        pytest.raises(RunError, match=r"is full\. .*ledger failed: OperationalError: disk I/O"),
        locked(tmp_path, "Taken."),
        Supervisor(run) as supervisor,
    ):
        supervisor.start("ledger", fail)
        while supervisor.is_running("ledger"):
            supervisor.watch(1)


def stopped_run(folder, *files):
    RunFiles(folder).scenario.write_text(load_scenario().to_toml())
    for name in files:
        (folder / name).touch()


@pytest.mark.parametrize(
    ("files", "default", "refused"),
    [
        ([], "local", []),
        (["metrics.csv"], "inline", ["local", "flower"]),
        (["genesis.json", "members"], "local", ["inline"]),
        (["genesis.json", "members", "metrics.csv"], "local", ["inline"]),
    ],
)
def test_a_run_with_a_ledger_never_resumes_without_it(tmp_path, files, default, refused):
    stopped_run(tmp_path, *files)
    assert resume_request(None, [], tmp_path, None).runtime == default
    for runtime in RuntimeName:
        if runtime in refused:
            with pytest.raises(InputError, match=f"only be resumed with --runtime {default}"):
                resume_request(None, [], tmp_path, runtime)
        else:
            assert resume_request(None, [], tmp_path, runtime).runtime == runtime


def test_a_deployed_run_is_concluded_only_once_its_results_are_fetched(tmp_path):
    stopped_run(tmp_path, "genesis.json")
    with pytest.raises(InputError, match="copy the hosts' results"):
        resume_request(None, [], tmp_path, None)
    RunFiles(tmp_path).summary.touch()
    assert resume_request(None, [], tmp_path, None).resume


def test_the_printed_command_resumes_a_run_with_several_own_classes(tmp_path):
    own = ["policy=mine:Policy", 'nodes.1.behaviour=["flip", "mine:Lying"]']
    own.append("training.aggregation=flwr.serverapp.strategy:FedAdam")
    request = new_request(None, own, tmp_path, None)
    RunFiles(tmp_path).scenario.write_text(request.scenario.to_toml())
    with pytest.raises(InputError, match="imports mine:Lying"):
        resume_request(None, own[:1], tmp_path, None)
    words = shlex.split(resume_command(request))
    given = [word.removeprefix("--set=") for word in words if word.startswith("--set=")]
    assert len(given) == 2
    assert resume_request(None, given, tmp_path, None).scenario == request.scenario
