"""Live nodes on several hosts, under Compose, and under `edgefed chaos`."""

import json
import os
import subprocess

import httpx
import pytest

from containers import Compose
from edgefed.base.errors import InputError
from edgefed.runs.folder import RunFolder
from edgefed_testbed.deploy.live_chaos import Asked, damage, free_port_prefix
from edgefed_testbed.deploy.live_compose import await_nodes
from edgefed_testbed.deploy.plan import LiveFault, load_plan
from edgefed_testbed.live.addresses import read_addresses
from edgefed_testbed.live.example.visitors import RATE_PER_S
from edgefed_testbed.live.load import Sent
from running import wait_for

LIVE_FILES = "--file=docker-compose.yml", "--file=docker-compose.live.yml"
SCENARIO = """
policy = "lru"
[live]
port = {prefix}0
[functions.shout]
python = "shouting:shout"
pure = true
"""
FUNCTION = """
import time

def shout(request):
    time.sleep(0.05)
    return request.path.upper().encode()
"""
HOSTS = """
scenario = "own/scenario.toml"
ports = {{cloud = {prefix}3, ledger = {prefix}4, peers = {prefix}5}}
hosts = [
    {{name = "alpha", address = "127.0.0.1", runs = ["cloud", "ledger"], nodes = 1}},
    {{name = "beta", listen = "127.0.0.1", nodes = 1}},
]
"""
PLAN = """
scenario = "live-example"
set = ["runtime.wait_s=600"]
seconds = 40
faults = [
    {action = "disconnect", member = "node-1", at_s = 3, restore_after_s = 4},
    {action = "kill", member = "node-2", at_s = 9, restore_after_s = 2},
    {action = "pause", member = "ledger", at_s = 14, restore_after_s = 3},
    {action = "kill", member = "cloud", at_s = 20, restore_after_s = 2},
]
"""


def test_two_hosts_serve_each_other_and_settle(edgefed, tmp_path):
    prefix, out = free_port_prefix(7), tmp_path / "out"
    (tmp_path / "own").mkdir()
    (tmp_path / "own/scenario.toml").write_text(SCENARIO.format(prefix=prefix))
    (tmp_path / "own/shouting.py").write_text(FUNCTION)
    (tmp_path / "hosts.toml").write_text(HOSTS.format(prefix=prefix))
    edgefed("deploy", tmp_path / "hosts.toml", "--out", out)
    (tmp_path / "own/shouting.py").unlink()  # each member has its own copy

    hosts = [subprocess.Popen([out / name / "start.sh"]) for name in ("beta", "alpha")]
    try:
        addresses = read_addresses(out / "run")
        await_nodes(addresses, out / "run", 240)
        first, second = (node.url for node in addresses.nodes)
        words = iter(range(1000))

        def bought():
            path = f"/shout/word{next(words)}"
            for _ in range(8):  # for a few slots, so that the first node keeps it and says so
                assert b"WORD" in httpx.get(first + path, trust_env=False).content
            return "shared" in httpx.get(second + path, trust_env=False).headers["Cache-Status"]

        wait_for(bought, "a purchase from the other host")
    finally:
        for host in hosts:
            host.terminate()
            host.wait(120)
    audit = json.loads(edgefed("ledger", "verify", out / "alpha/results", "--json").stdout)
    assert audit["nodes"][1]["purchases"] == audit["nodes"][0]["sales"] == 1
    edgefed("report", out / "alpha/results")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("seconds = 40", "seconds = 21", "cloud is not restored"),
        ('"node-2", at_s = 9', '"node-1", at_s = 6', "still down"),
        ('"node-2"', '"node-3"', "The last node is node-2"),
        ("at_s = 9", "round = 9", "'faults.at_s' .* is missing"),
    ],
)
def test_a_mistake_in_a_live_plan_is_named(tmp_path, old, new, cause):
    (tmp_path / "plan.toml").write_text(PLAN.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_plan(tmp_path / "plan.toml")


def test_each_error_counts_against_the_fault_that_took_its_node_down():
    faults = [
        LiveFault(action="kill", member="node-0", at_s=2, restore_after_s=1),
        LiveFault(action="kill", member="cloud", at_s=4, restore_after_s=2),
    ]
    requests = [
        Asked(node, second, Sent("no answer" if node == 0 and 2 <= second < 6 else "200", "", 0.25))
        for second in range(8)
        for node in range(2)
    ]
    node, cloud = damage(faults, requests)
    assert (node["own_clients"]["errors"], node["recovery_s"]) == (4, 3.25)
    assert (cloud["other_clients"]["requests"], cloud["other_clients"]["errors"]) == (2, 0)


@pytest.mark.timeout(2400)
def test_the_example_under_compose_stops_in_order_and_carries_on(clone, engine):
    settings = {"port_prefix": free_port_prefix(7), "seconds": 6, "set": "runtime.wait_s=600"}
    with Compose(clone, *LIVE_FILES, runs="./live", **settings) as compose:
        compose("up", "--detach")
        containers = compose.containers(engine)
        assert containers["visitors"].wait(timeout=600)["StatusCode"] == 0
        assert b"and saved" in containers["visitors"].logs()
        run = RunFolder((clone / "live/compose/latest").resolve())
        addresses = read_addresses(run.path)
        url, headers = f"{addresses.nodes[1].url}/tile/2/1/1", addresses.client_headers(run.path)
        assert httpx.get(url, trust_env=False).status_code == 401
        assert httpx.get(url, headers=headers, trust_env=False).status_code == 200
        compose("stop")
        first = run.read_summary()
        assert first["requests"] == 6 * RATE_PER_S + 2
        assert first["audit"]["verified"] and first["audit"]["trades"] > 0

        compose("up", "--detach")
        await_nodes(addresses, run.path, 600)
        assert compose.containers(engine)["visitors"].wait(timeout=600)["StatusCode"] == 0
        compose("stop")
        assert run.read_summary()["audit"]["ledger_id"] == first["audit"]["ledger_id"]
        assert run.read_summary()["requests"] == 2 * 6 * RATE_PER_S + 2


@pytest.mark.timeout(2400)
def test_only_a_killed_nodes_own_clients_see_errors(clone, edgefed, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    arguments = "chaos", tmp_path / "plan.toml", "--out", tmp_path / "out", "--json"
    report = json.loads(edgefed(*arguments, cwd=clone, env=os.environ).stdout)
    cut_off, killed, *_ = report["faults"]
    assert cut_off["own_clients"]["requests"] > cut_off["own_clients"]["errors"] == 0
    assert killed["own_clients"]["errors"] > 0 and killed["recovery_s"] is not None
    for fault in report["faults"]:
        assert fault["other_clients"]["requests"] > fault["other_clients"]["errors"] == 0
    assert report["trades"] > 0
    edgefed("ledger", "verify", tmp_path / "out")
