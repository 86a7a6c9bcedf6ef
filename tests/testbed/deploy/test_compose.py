"""The real docker-compose.yml, on the real Dockerfile."""

import json
import os
import re
import shutil
import subprocess
import urllib.request

import pytest

from containers import (
    HOST_USER,
    IMAGE,
    Compose,
    assert_only_the_fleet_api_answers,
    is_held,
    output_in,
)
from edgefed.runs.folder import RunFolder
from edgefed_testbed.launch.supervisor import free_ports
from paths import ROOT
from running import wait_for

pytestmark = pytest.mark.timeout(2400)

NODES = [f"node-{node}" for node in range(7)]
MEMBERS = ["ledger", "cloud", *NODES]
SHORT = ["training.rounds=3", "training.slots_per_round=8", "evaluation.slots=16"]


def start_and_hold(compose, number):
    compose("up", "--detach", "setup")
    latest = compose.folder / "runs/compose/latest"
    wait_for(lambda: "Starting the run" in compose("logs", "setup"), "the set-up")
    run = RunFolder(latest.resolve())
    run.hold.write_text(str(number))
    compose("up", "--detach")
    wait_for(lambda: is_held(run, number), f"round {number}", 600)
    return run


def exit_codes(containers):
    return {name: each.wait(timeout=600)["StatusCode"] for name, each in containers.items()}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_current_compose_accepts_the_file():
    program = os.environ.get("EDGEFED_TEST_COMPOSE")
    if not program:
        pytest.skip("EDGEFED_TEST_COMPOSE does not name a current Compose")
    done = subprocess.run([program, "config", "--format", "json"], cwd=ROOT, capture_output=True)
    assert done.stderr == b""
    assert set(json.loads(done.stdout)["services"]) == {"setup", "watch", "results", *MEMBERS}
    files = "--file=docker-compose.yml", "--file=docker-compose.live.yml"
    assert subprocess.run([program, *files, "config"], cwd=ROOT, capture_output=True).stderr == b""


def test_two_runs_in_one_clone(clone, engine, edgefed):
    [port] = free_ports(1)
    with Compose(clone, seed=5, set=" ".join([*SHORT, "runtime.wait_s=600"]), port=port) as compose:
        first = start_and_hold(compose, 2)
        containers = compose.containers(engine)
        check_health_and_users(containers)
        check_who_holds_which_keys(containers)
        check_what_a_node_can_reach(containers)
        check_the_live_page(containers["watch"], port)
        check_that_docker_restarts_a_crashed_ledger(containers["ledger"])
        first.hold.unlink()
        assert set(exit_codes(containers).values()) == {0}
        assert f"Results: runs/compose/{first.path.name}" in containers["results"].logs().decode()

        summary = first.read_summary()
        assert [node["node"] for node in summary["nodes"]] == list(range(7))
        assert summary["seed"] == 5
        assert summary["baselines"].keys() >= {"untrained", "unfederated", "formula", "clairvoyant"}
        assert summary["audit"]["trades"] > 0
        assert summary["model_sha256"] == local_summary(engine, "seed=5", *SHORT)["model_sha256"]
        edgefed("ledger", "verify", first.path)
        assert not [path for path, data in contents(first.path).items() if b"PRIVATE KEY" in data]

        before = contents(first.path)
        second = run_own_files_with_a_stop(compose, engine, edgefed)
        assert second.path != first.path
        assert contents(first.path) == before
    check_the_hosts_user_can_read_and_remove(clone)


def check_health_and_users(containers):
    def healthy(name):
        containers[name].reload()
        return containers[name].attrs["State"]["Health"]["Status"] == "healthy"

    for name in MEMBERS:
        wait_for(lambda name=name: healthy(name), f"{name} to be healthy")
        assert containers[name].attrs["HostConfig"]["RestartPolicy"]["Name"] == "on-failure"
    for name in [*MEMBERS, "watch", "results"]:
        users = {process[1] for process in containers[name].top(ps_args="-o pid,uid")["Processes"]}
        assert users == {"10001"}


def check_who_holds_which_keys(containers):
    search = "find / -path /proc -prune -o -path /sys -prune -o -path /usr -prune -o"
    script = f"{search} -name signing.key -exec cat {{}} + 2>/dev/null; true"
    for name in [*MEMBERS, "watch", "results"]:
        owners = re.findall(r'"name": "(.*?)"', output_in(containers[name], "sh", "-c", script))
        assert owners == ([name] if name in MEMBERS else [])


def check_what_a_node_can_reach(containers):
    assert_only_the_fleet_api_answers(containers["node-0"], "cloud", "/member/ca.pem")
    # The SuperLink's own port is on loopback, like Docker's name server.
    sockets = [
        line.split()[3] for line in output_in(containers["cloud"], "ss", "-Hltn").splitlines()
    ]
    assert sorted(s.rpartition(":")[2] for s in sockets if "127.0.0." not in s) == ["7451", "7453"]
    networks = [
        set(containers[n].attrs["NetworkSettings"]["Networks"]) for n in ("node-0", "ledger")
    ]
    assert networks[0].isdisjoint(networks[1])


def check_the_live_page(watch, port):
    url = wait_for(lambda: re.search(r"http://\S+", watch.logs().decode()), "the address").group()
    assert url.startswith(f"http://127.0.0.1:{port}/")
    assert {each["HostIp"] for each in watch.ports[f"{port}/tcp"]} == {"127.0.0.1"}
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"{url}page.json"
    ) as page:
        assert "bicc" in page.read().decode()


def check_that_docker_restarts_a_crashed_ledger(ledger):
    def restarted():
        ledger.reload()
        return ledger.attrs["RestartCount"] == 1 and ledger.status == "running"

    ledger.exec_run(["sh", "-c", "kill -KILL $(cat /proc/1/task/1/children)"])
    wait_for(restarted, "Docker to restart the ledger")


def local_summary(engine, *settings):
    """In the same image, as another build of torch may round differently."""
    command = ["run", "iot", "--json", "--out", "/tmp/run", *(f"--set={each}" for each in settings)]
    return json.loads(engine.containers.run(IMAGE, command, remove=True, network_mode="none"))


def run_own_files_with_a_stop(compose, engine, edgefed):
    """A user's scenario, trace and policy on 2 of the 7 nodes, stopped halfway and resumed."""
    own = compose.folder / "own"
    own.mkdir()
    shutil.copy(compose.folder / "examples/own_policy.py", own)
    requests = (f"client-{n % 11},page-{n * n % 37}\n" for n in range(3000))
    (own / "log.csv").write_text("client,object\n" + "".join(requests))
    (own / "mine.toml").write_text(
        '[network]\nnodes = 2\n[trace]\npath = "log.csv"\n[training]\nrounds = 0\n'
    )
    compose.settings |= {"scenario": "own/mine.toml", "policy": "own.own_policy:FillTheGaps"}
    compose.settings |= {"set": "runtime.wait_s=600"}
    run = start_and_hold(compose, 1)
    compose("stop", "--timeout", "1")
    run.hold.unlink()

    compose.settings["seed"] = 6
    compose("up", "setup", check=False)
    assert "other settings for seed" in compose("logs", "setup")
    compose.settings["seed"] = 5
    assert "Ledger verified" in compose("up", "--no-color")
    assert set(exit_codes(compose.containers(engine)).values()) == {0}

    assert "resumed" in [event["event"] for event in run.read_events()]
    inline = edgefed(
        *("run", "own/mine.toml", "--policy", compose.settings["policy"], "--seed", 5),
        *("--runtime", "inline", "--out", own / "inline", "--json"),
        cwd=compose.folder,
    )
    assert run.read_summary()["cost"] == pytest.approx(json.loads(inline.stdout)["cost"])
    return run


def check_the_hosts_user_can_read_and_remove(clone):
    who = {} if os.getuid() else {"user": HOST_USER, "group": HOST_USER, "extra_groups": []}
    script = "find runs -type f -exec cat {} + >/dev/null && rm -r runs"
    subprocess.run(["sh", "-c", script], cwd=clone, check=True, **who)
    assert not (clone / "runs").exists()
