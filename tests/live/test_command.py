"""`edgefed live` and `edgefed replay` as a user runs them, with processes and a ledger."""

import csv
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from edgefed import load_scenario
from edgefed.runs.folder import RunFolder
from edgefed.workloads.building import build_world
from live_functions import digest
from running import ENVIRONMENT, SMALL, run_arguments, wait_for

SCENARIO = """
policy = "lru"
[network]
nodes = 3
[live]
slot_s = 0.1
request_log = true
[functions.f]
python = "live_functions:slow_digest"
pure = true
concurrency = 1
offload = true
"""


@contextmanager
def serving(scenario: Path, out: Path, *options, stop_with=signal.SIGINT, within=(), saying=""):
    command = [*within, "edgefed", "live", str(scenario), "--out", str(out), *options]
    (out / "live.json").unlink(missing_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, **pipes) as launcher:
        try:
            wait_for(lambda: (out / "live.json").exists() or launcher.poll() is not None, "nodes")
            assert launcher.poll() is None, launcher.stdout.read()
            yield [node["url"] for node in json.loads((out / "live.json").read_text())["nodes"]]
        finally:
            launcher.send_signal(stop_with)
            output, _ = launcher.communicate()
    assert launcher.returncode == 0 and "Ledger verified" in output and saying in output, output


class Clients(threading.Thread):
    """Asks node 2 for a new object, and a little later nodes 0 and 1, which then buy it."""

    def __init__(self, urls):
        super().__init__()
        self.urls, self.faults, self.bought, self.stop = urls, [], 0, threading.Event()

    def run(self):
        with httpx.Client(trust_env=False, timeout=60) as client:
            for n in count(12):
                with suppress(httpx.HTTPError):  # node 2 is the one that is killed
                    client.get(f"{self.urls[2]}/f/{n}", timeout=0.2)
                for node, path in [(0, f"/{n - 6}"), (1, f"/{n - 12}")]:
                    try:
                        answer = client.get(f"{self.urls[node]}/f{path}")
                        assert (answer.status_code, answer.content) == (200, digest(path))
                        self.bought += "shared" in answer.headers["Cache-Status"]
                    except (httpx.HTTPError, AssertionError) as fault:
                        self.faults.append(fault)
                if self.stop.wait(0.02):
                    return

    def wait_for_purchases(self):
        before = self.bought
        wait_for(lambda: self.bought >= before + 8, "more purchases")


def test_it_serves_through_failures_pays_once_and_carries_on(tmp_path, edgefed):
    scenario, run = tmp_path / "app.toml", RunFolder(tmp_path / "run")
    scenario.write_text(SCENARIO)
    with serving(scenario, run.path) as urls:
        clients = Clients(urls)
        clients.start()
        try:
            for member in ("node-2", "cloud", "ledger"):
                clients.wait_for_purchases()
                pid = json.loads((run.path / "processes.json").read_text())[member]
                os.kill(pid, signal.SIGSTOP)  # as if cut off: it neither answers nor closes
                time.sleep(1.5)
                os.kill(pid, signal.SIGKILL)
            clients.wait_for_purchases()
        finally:
            clients.stop.set()
            clients.join()
    assert not clients.faults
    first = run.read_summary()
    assert first["events"]["process restarted"] == 3 and "stopped unsettled" not in first["events"]
    purchases = sum(node["purchases"] for node in first["nodes"][:2])
    bought = sum(
        node["requests"] * (node["shared_rate"] + node["joined_rate"] + node["offloaded_rate"])
        for node in first["nodes"][:2]
    )
    assert purchases == round(bought) >= clients.bought  # every delivery, and each only once
    assert (run.path / "report.html").exists()

    log = tmp_path / "log.csv"
    log.write_text("node,url\n" + "0,/new a\n" * 10 + "0,/F/new%20a\n")
    genesis = run.genesis.read_bytes()
    with serving(scenario, run.path, stop_with=signal.SIGTERM):
        replayed = json.loads(edgefed("replay", log, "--to", run.path, "--json").stdout)
        refusal = edgefed("live", scenario, "--out", run.path, expect=2, env=ENVIRONMENT)
        assert "still running" in refusal.stderr
    assert replayed["statuses"] == {"200": 11} and replayed["served"]["computed"] == 1
    assert replayed["latency_s"]["max"] >= replayed["latency_s"]["p50"] > 0
    second = run.read_summary()
    assert run.genesis.read_bytes() == genesis and second["requests"] == first["requests"] + 11
    assert second["audit"]["trades"] == first["audit"]["trades"]
    edgefed("ledger", "verify", run.path)
    edgefed("replay", log, "--to", run.path, expect=1)

    assert "new" not in (run.path / "requests.csv").read_text()


def test_the_example_serves_its_visitors_and_its_log_can_be_simulated(tmp_path, edgefed):
    run = RunFolder(tmp_path / "run")
    arguments = "live", "--example", "--seconds", 3, "--out", run.path, "--json"
    summary = json.loads(edgefed(*arguments).stdout)
    assert summary["requests"] == 120 and summary["failed"] == 0 and summary["audit"]["verified"]
    with (run.path / "requests.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == summary["requests"] - summary["refused"]
    assert sum(int(row["cycles"]) for row in rows) / 2.5e9 == pytest.approx(summary["asked_s"])

    world = build_world(load_scenario(run.path / "simulation.toml"))
    sizes = {row["object"]: 8 * int(row["size"]) for row in rows}
    assert dict(zip(world.object_names, world.catalogue.result_bits, strict=True)) == sizes
    for node in range(3):
        assert len(world.demands[node]["tasks"]) == sum(row["node"] == str(node) for row in rows)


def test_a_model_trained_in_simulation_serves_until_its_policy_hangs(tmp_path, edgefed):
    policy, trained, run = (
        "live_policies:Learned",
        tmp_path / "trained",
        RunFolder(tmp_path / "run"),
    )
    settings = SMALL | {"policy": policy, "training.rounds": 3}
    edgefed(*run_arguments(trained, settings, "--runtime=inline"), env=ENVIRONMENT)
    (tmp_path / "app.toml").write_text(SCENARIO)
    changes = [f"policy={policy}", f"live.model={trained / 'model.safetensors'}"]
    changes += ["network.nodes=1", "training.rounds=0", "runtime.slot_deadline_s=2"]
    options = [f"--set={change}" for change in changes]
    hang = "Policy replaced (node 0): The policy Learned has not returned"
    with serving(tmp_path / "app.toml", run.path, *options, saying=hang) as [url]:
        # Any other weight than the trained one would make it raise.
        wait_for(lambda: httpx.get(f"{url}/f/a", trust_env=False) and run.read_events(), "a hang")
        assert httpx.get(f"{url}/f/b", trust_env=False).content == digest("/b")
        time.sleep(0.5)
    assert run.read_summary()["events"] == {"policy replaced": 1}

    arguments = "live", tmp_path / "app.toml", "--out", tmp_path / "other", options[1]
    assert "was trained for" in edgefed(*arguments, expect=2, env=ENVIRONMENT).stderr
    assert not (tmp_path / "other").exists()
    arguments = "live", tmp_path / "app.toml", "--out", run.path, *options, "--set=live.model=newer"
    assert "its own model" in edgefed(*arguments, expect=2, env=ENVIRONMENT).stderr


def test_beyond_loopback_a_client_needs_the_token(tmp_path):
    """The address exists only in a network namespace that this test makes."""
    address, out, log = "192.0.2.1", tmp_path / "run", tmp_path / "log.csv"
    set_up = f'ip link set lo up && ip address add {address}/32 dev lo && exec "$@"'
    namespace = "unshare", "--map-root-user", "--net", "sh", "-c", set_up, "sh"
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        pytest.skip("cannot make a network namespace with unshare and ip")

    def statuses():
        node = json.loads((out / "processes.json").read_text())["node-0"]
        enter = "nsenter", f"--target={node}", "--user", "--net", "--preserve-credentials"
        command = [*enter, "edgefed", "replay", log, "--to", out, "--json"]
        return json.loads(subprocess.check_output(command))["statuses"]

    (tmp_path / "app.toml").write_text(SCENARIO)
    log.write_text("url\n/a\n/b\n")
    options = f"--set=live.host={address}", "--set=network.nodes=1"
    with serving(tmp_path / "app.toml", out, *options, within=namespace, saying="token") as [url]:
        assert url.startswith(f"http://{address}:") and statuses() == {"200": 2}
        addresses = json.loads((out / "live.json").read_text())
        (out / "wrong.token").write_text("0" * 64)
        for token_file in (None, "wrong.token"):
            (out / "live.json").write_text(json.dumps(addresses | {"token_file": token_file}))
            assert statuses() == {"401": 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("functions.f.python=nowhere:f", "Cannot load the function 'nowhere:f'"),
        ("functions.f.python=endless:f runtime.wait_s=2", "has not loaded after 2 s"),
        ("functions.f.pure=false", "offload needs pure"),
        ("market.credit_limit=5", "only to simulated runs"),
        ("policy=planner", "one process"),
    ],
)
def test_a_mistake_is_named_before_any_file_is_made(tmp_path, edgefed, change, message):
    (tmp_path / "app.toml").write_text(SCENARIO)
    (tmp_path / "endless.py").write_text("import time\ntime.sleep(600)")
    options = [f"--set={each}" for each in change.split()]
    arguments = "live", tmp_path / "app.toml", "--out", tmp_path / "run", *options
    assert message in edgefed(*arguments, expect=2, env=ENVIRONMENT).stderr
    assert not (tmp_path / "run").exists()
