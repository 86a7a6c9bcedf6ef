"""`edgefed deploy`: its folders, and a run from them on three test hosts."""

import json
import secrets
import shutil
import subprocess
from contextlib import ExitStack

import pytest
import yaml

from containers import HOST_USER, IMAGE, Compose, assert_only_the_fleet_api_answers, is_held
from edgefed.base.settings import read_toml, validate
from edgefed.runs.folder import RunFolder
from edgefed.scenario import load_scenario
from edgefed.world import load_world
from edgefed_testbed.deploy.hosts import Hosts
from paths import ROOT
from running import ENVIRONMENT, SMALL, run_arguments, wait_for

SETTINGS = SMALL | {"training.rounds": 3, "runtime.wait_s": 600}
HOSTS = f"""
set = {json.dumps([f"{key}={value}" for key, value in SETTINGS.items()])}

[[hosts]]
name = "alpha"
address = "alpha"
runs = ["cloud"]

[[hosts]]
name = "beta"
address = "beta"
runs = ["ledger"]
nodes = 1

[[hosts]]
name = "gamma"
nodes = 2
"""


def deploy(edgefed, folder, text=HOSTS, **options):
    (folder / "hosts.toml").write_text(text)
    arguments = "deploy", folder / "hosts.toml", "--out", folder / "out"
    return edgefed(*arguments, env=ENVIRONMENT, **options)


def test_each_host_gets_only_its_own_keys_and_demand(edgefed, tmp_path):
    deploy(edgefed, tmp_path)
    out = tmp_path / "out"
    holders = {
        json.loads(key.read_text())["name"]: key.relative_to(out).parts[0]
        for key in out.rglob("signing.key")
    }
    assert holders == {
        **{"cloud": "alpha", "ledger": "beta"},
        **{"node-0": "beta", "node-1": "gamma", "node-2": "gamma"},
    }
    assert {key.stat().st_mode & 0o777 for key in out.rglob("*.key")} == {0o600}
    for name, host in holders.items():
        given = RunFolder(out / host / "members" / name)
        demands = load_world(load_scenario(given.scenario), given.world).demands
        assert list(demands) == ([int(name[5:])] if name.startswith("node") else [])
        assert [path.name for path in (given.path / "code").iterdir()] == ["toy_policies.py"]

    before = (out / "run/genesis.json").read_bytes()
    assert "already in use" in deploy(edgefed, tmp_path, expect=2).stderr
    assert (out / "run/genesis.json").read_bytes() == before


@pytest.mark.parametrize(
    ("hosts", "published"),
    [
        ('[{name = "one", runs = ["cloud", "ledger"], nodes = 12}]', []),
        (
            '[{name = "one", address = "127.0.0.2", runs = ["cloud", "ledger"]},'
            ' {name = "two", nodes = 1}]',
            ["127.0.0.2:7451:7451", "127.0.0.2:7453:7453"],
        ),
    ],
)
def test_only_ports_that_another_host_needs_are_published(edgefed, tmp_path, hosts, published):
    deploy(edgefed, tmp_path, f'set = ["policy=lru"]\nhosts = {hosts}')
    services = yaml.safe_load((tmp_path / "out/one/docker-compose.yml").read_text())["services"]
    assert [port for service in services.values() for port in service.get("ports", [])] == published
    assert "0.0.0.0" not in (tmp_path / "out/one/start.sh").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('runs = ["cloud"]', "nodes = 1", "0 hosts run the cloud"),
        ('runs = ["cloud"]', 'runs = ["cloud", "ledger"]', "2 hosts run the ledger"),
        ('address = "beta"', "", "must reach the ledger on beta"),
        ('address = "beta"', 'address = "beta:7452"', "Leave out any port"),
        ('address = "beta"', 'address = "beta; touch x"', "not a host name"),
        ('address = "beta"', 'address = "10.0.0.256"', "not a host name"),
        ('name = "gamma"', 'name = "../gamma"', "cannot name a host's folder"),
        ('name = "gamma"', 'name = "BETA"', "2 hosts are named beta"),
        ("nodes = 2", "node = 2", "Did you mean 'hosts.nodes'"),
        ("nodes = 2", "nodes = 0", "gamma runs nothing"),
        ("nodes = 2", "nodes = 100", "network.neighbours"),
        ("training.rounds=3", "training.round=3", "training.rounds"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(edgefed, tmp_path, old, new, cause):
    assert cause in deploy(edgefed, tmp_path, HOSTS.replace(old, new), expect=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_package_is_copied_whole_and_edgefed_itself_never(edgefed, tmp_path):
    (tmp_path / "mine").mkdir()
    for name, text in {
        "__init__.py": "",
        "data.txt": "",
        "rule.py": "from edgefed.policies.greedy import Greedy\nclass Rule(Greedy): ...",
    }.items():
        (tmp_path / "mine" / name).write_text(text)
    (tmp_path / "hosts.toml").write_text(
        'set = ["policy=mine.rule:Rule"]\n'
        '[[hosts]]\nname = "a"\nruns = ["cloud", "ledger"]\nnodes = 1'
    )
    sources = ENVIRONMENT | {"PYTHONPATH": f"{ROOT / 'core'}:{ENVIRONMENT['PYTHONPATH']}"}
    edgefed("deploy", "hosts.toml", "--out", "lab", cwd=tmp_path, env=sources)
    copied = {path.name for path in (tmp_path / "lab/a/members/node-0/code").rglob("*")}
    assert copied == {"mine", "__init__.py", "data.txt", "rule.py"}


def test_a_hosts_file_may_be_saved_in_other_ways(tmp_path):
    clean = ROOT / "examples/hosts.toml"
    text = clean.read_text().replace("address", "Address").replace('"cloud"', '" Cloud"')
    other = tmp_path / "hosts.toml"
    other.write_text(text.replace("alpha", "ALPHA"), encoding="utf-8-sig", newline="\r\n")
    assert validate(Hosts, read_toml(other), "") == validate(Hosts, read_toml(clean), "")


def test_serve_names_a_wrong_folder_or_address(edgefed, tmp_path):
    assert "Cannot read the keys" in edgefed("serve", tmp_path, expect=2).stderr
    assert "HOST:PORT" in edgefed("serve", tmp_path, "--cloud", "alpha", expect=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.timeout(2400)
@pytest.mark.usefixtures("clone")
def test_a_run_on_three_hosts(engine, edgefed, tmp_path):
    """Alpha and beta are containers that run start.sh. Gamma is its own compose file."""
    printed = deploy(edgefed, tmp_path).stdout
    out = tmp_path / "out"
    subprocess.run(["chown", "-R", f"{HOST_USER}", out], check=True)
    cloud = RunFolder(out / "alpha/results")
    cloud.hold.write_text("2")
    with ExitStack() as stack:
        network = engine.networks.create(f"test-{secrets.token_hex(6)}", internal=True)
        stack.callback(network.remove)
        hosts = {}
        for name in "alpha", "beta":
            Compose(out / name, user=HOST_USER)("config")
            hosts[name] = engine.containers.run(
                IMAGE,
                entrypoint="/host/start.sh",
                user=HOST_USER,
                volumes=[f"{out / name}:/host"],
                network=network.name,
                networking_config={network.name: engine.api.create_endpoint_config(aliases=[name])},
                init=True,
                detach=True,
            )
            stack.callback(hosts[name].remove, force=True)
            stack.callback(lambda host=hosts[name]: print(host.logs().decode()))
        plugged_in = {"networks": {"default": {"external": True, "name": network.name}}}
        (out / "gamma/docker-compose.override.yml").write_text(yaml.safe_dump(plugged_in))
        gamma = stack.enter_context(Compose(out / "gamma", user=HOST_USER))
        gamma("up", "--detach")
        hosts |= gamma.containers(engine)

        wait_for(lambda: is_held(cloud, 2), "round 2", 600)
        assert_only_the_fleet_api_answers(hosts["node-1"], "alpha", "members/node-1/ca.pem")
        code, complaint = hosts["node-1"].exec_run(["edgefed", "serve", "members/node-1"])
        assert (code, b"already running" in complaint) == (2, True)
        cloud.hold.unlink()
        assert [host.wait(timeout=600)["StatusCode"] for host in hosts.values()] == [0] * 4

    conclude = printed.splitlines()[-1].split()[1:]
    shutil.copytree(out / "alpha/results", out / "run", dirs_exist_ok=True)
    assert "ledger.sqlite" in edgefed(*conclude, env=ENVIRONMENT, expect=2).stderr
    shutil.copytree(out / "beta/results", out / "run", dirs_exist_ok=True)
    assert "Ledger verified" in edgefed(*conclude, env=ENVIRONMENT).stdout

    arguments = run_arguments(tmp_path / "inline", SETTINGS, "--runtime=inline", "--json")
    inline = json.loads(edgefed(*arguments, env=ENVIRONMENT).stdout)
    summary = RunFolder(out / "run").read_summary()
    assert summary["model_sha256"] == inline["model_sha256"]
    assert summary["audit"]["trades"] == inline["trades"] > 0
