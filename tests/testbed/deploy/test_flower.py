"""The `flower` runtime, on a real SuperLink and SuperNodes."""

import json
import re
import sqlite3
import ssl
from contextlib import closing
from pathlib import Path

import httpx
import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.proto.runtime_pb2 import AcquireTaskRequest
from flwr.supercore.constant import TASK_TOKEN_HEADER

from edgefed.base.errors import RunError
from edgefed.runs.folder import RunFolder
from edgefed_protocol.flower.compat import release_lease
from running import ENVIRONMENT, SMALL, is_gone, paused_run, read_metrics, run_arguments, wait_for


def apps_of(run, member):
    """An app is the child that holds the pipe on which it reports its outcome."""
    children = [child for child in run.process(member).children() if not is_gone(child)]
    return [
        child
        for child in children
        if any(file.resolve().name == "outcome" for file in Path(f"/proc/{child.pid}/fd").iterdir())
    ]


def port_of(process):
    [address] = [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert address.ip == "127.0.0.1"
    return address.port


def test_stock_rounds_give_the_model_of_local(edgefed, tmp_path):
    settings = SMALL | {"policy": "bicc", "network.nodes": 2, "training.rounds": 2}
    local, stock = (
        json.loads(edgefed(*run_arguments(tmp_path / name, settings, "--json", *more)).stdout)
        for name, more in {
            "local": [],
            "stock": ["--runtime=flower", "--set=runtime.rounds=stock"],
        }.items()
    )
    assert (stock["model_sha256"], stock["cost"]) == (local["model_sha256"], local["cost"])
    assert stock["audit"]["trades"] == local["audit"]["trades"] > 0
    # Flower itself carried both rounds, the evaluation and the ledger's closing.
    assert (tmp_path / "stock/logs/node-0.log").read_text().count("Start `flwr-clientapp`") == 4


def test_resident_rounds_outlive_the_superlink_and_the_serverapp(edgefed, tmp_path):
    arguments = run_arguments(tmp_path / "local", SMALL, "--json")
    local = json.loads(edgefed(*arguments, env=ENVIRONMENT).stdout)
    with paused_run(tmp_path / "flower", SMALL, 2, "--runtime=flower") as run:
        handlers = [apps_of(run, f"node-{node}") for node in range(3)]
        assert all(handlers)
        run.process("superlink").kill()
        run.pause_in_round(3)
        [server_app] = apps_of(run, "cloud")
        server_app.kill()
        run.pause_in_round(5)
        assert [apps_of(run, f"node-{node}") for node in range(3)] == handlers
        check_strangers_are_refused(run, tmp_path)
        check_no_local_user_can_start_code(run)
        everything = run.children()
        run.release()
        summary = run.finish()
    assert [event["member"] for event in run.events("process restarted")] == ["superlink", "cloud"]
    assert (summary["model_sha256"], summary["cost"]) == (local["model_sha256"], local["cost"])
    assert summary["audit"]["trades"] == local["audit"]["trades"]
    assert summary["audit"]["reversed_trades"] > 0
    wait_for(lambda: all(map(is_gone, everything)), "every process to end", 30)


def check_strangers_are_refused(run, tmp_path):
    authority = run.folder.members / "cloud/ca.pem"
    superlink = f"127.0.0.1:{port_of(run.process('superlink'))}"
    with pytest.raises(RunError, match=r"error '4\d\d"):
        release_lease(
            superlink, authority, ec.generate_private_key(ec.SECP384R1()), tmp_path / "id", 0
        )

    [supernode] = [
        child
        for child in run.process("node-0").children()
        if any(c.status == psutil.CONN_LISTEN for c in child.net_connections())
    ]
    request = AcquireTaskRequest(supported_task_types=["flwr-clientapp", "flwr-serverapp"])
    for base in f"https://{superlink}", f"http://127.0.0.1:{port_of(supernode)}":
        answer = httpx.post(
            f"{base}/v1/runtime/acquire-task",
            content=request.SerializeToString(),
            headers={"content-type": "application/protobuf"},
            verify=ssl.create_default_context(cafile=authority),
            trust_env=False,
        )
        assert answer.status_code == 401


def check_no_local_user_can_start_code(run):
    """Another user of the machine has the port. Even an app's token would start nothing."""
    base = f"https://127.0.0.1:{port_of(run.process('superlink'))}/v1"
    trusted = ssl.create_default_context(cafile=run.folder.members / "cloud/ca.pem")
    with closing(sqlite3.connect(run.folder.members / "cloud/flower/superlink.sqlite")) as state:
        [(token,)] = state.execute("SELECT token FROM task WHERE token IS NOT NULL")
    assert not any(token in child.cmdline() for child in run.children() if not is_gone(child))

    def status(path, headers):
        headers = headers | {"content-type": "application/protobuf"}
        return httpx.post(
            f"{base}/{path}", headers=headers, verify=trusted, trust_env=False
        ).status_code

    for path in "control/list-runs", "control/start-run":
        assert status(path, {}) == status(path, {"authorization": f"Bearer {token}"}) == 401
    assert status("runtime/get-nodes", {TASK_TOKEN_HEADER: token}) == 200
    for path in "runtime/start-automation", "runtime/create-task":
        assert status(path, {TASK_TOKEN_HEADER: token}) == 403
    for folder in run.folder.members, run.folder.members / "cloud/flower":
        assert folder.stat().st_mode & 0o077 == 0


def test_a_node_is_summoned_again_whichever_of_its_processes_dies(tmp_path):
    with paused_run(tmp_path, SMALL | {"runtime.quorum": 1}, 2, "--runtime=flower") as run:
        [handler], [orphan] = (apps_of(run, f"node-{n}") for n in (1, 2))
        logged = len(run.folder.log("superlink").read_text())
        handler.kill()
        run.process("node-2").kill()
        wait_for(lambda: is_gone(orphan), "the killed node's ClientApp to end")
        run.pause_in_round(7)  # the evaluation, which waits for all
        assert [len(apps_of(run, f"node-{n}")) for n in range(3)] == [1, 1, 1]
        run.release()
        summary = run.finish()
    assert {event["node"] for event in run.events("node rejoined")} == {1, 2}
    assert [row["node"] for row in read_metrics(tmp_path) if row["round"] == "2"] == ["0"]
    assert summary["absent_nodes"] == []
    # Neither was turned away to wait for its predecessor's lease to lapse.
    log = run.folder.log("superlink").read_text()[logged:]
    assert re.findall(r'/activate-node HTTP/1.1" (\d+)', log) == ["200", "200"]


@pytest.mark.parametrize("rounds", ["resident", "stock"])
def test_a_bug_in_a_policy_ends_the_run_with_its_cause(edgefed, tmp_path, rounds):
    settings = SMALL | {"policy": "toy_policies:Crashing", "network.nodes": 2}
    arguments = run_arguments(tmp_path, settings | {"runtime.rounds": rounds}, "--runtime=flower")
    failure = edgefed(*arguments, env=ENVIRONMENT, expect=1).stderr
    assert "node-1 failed: The policy Crashing failed in toy_policies.py" in failure
    assert "ZeroDivisionError: a bug in the policy" in failure
    assert "in begin_round" in (tmp_path / "logs/node-1.log").read_text()
    if rounds == "stock":  # where the node lives on, and could be asked again
        assert "round abandoned" not in [
            each["event"] for each in RunFolder(tmp_path).read_events()
        ]
