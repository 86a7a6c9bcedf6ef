"""`edgefed deploy`: a folder for each host, with two ways to start its members."""

import shlex
import shutil
from pathlib import Path
from typing import Any

import yaml

from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed_node.live.front import is_loopback
from edgefed_protocol.identity.keys import CLOUD, LEDGER, node_index, node_name, write_secret
from edgefed_protocol.live.secrets import TOKEN_FILE
from edgefed_testbed.deploy.addresses import CLIENTS_PORT, join
from edgefed_testbed.deploy.hosts import Host, Hosts
from edgefed_testbed.deploy.packing import deployed_world, pack_members
from edgefed_testbed.launch.prepare import claim_folder
from edgefed_testbed.launch.request import Request
from edgefed_testbed.live.addresses import Addresses, NodeAddress, write_addresses

RESULTS = "results"  # in a host's folder: the part of the run's folder that is written there

_SCRIPT = """\
#!/bin/sh
# Runs this host's members without Docker, until they end or are stopped. Run it again to resume.
cd "$(dirname "$0")" || exit
pids=
# The last started stops first, since live nodes settle through the cloud and the ledger.
trap 'for pid in $pids; do kill $pid 2>/dev/null && wait $pid; done; exit 143' INT TERM HUP

{commands}

status=0
for pid in $pids; do wait "$pid" || status=$?; done
exit $status
"""


def write_host_folders(hosts: Hosts, request: Request, out: Path) -> dict[str, list[str]]:
    """Returns the members of each host. `request.out` is where their results are to be put."""
    world, numbers = deployed_world(request), hosts.node_numbers()
    members = {
        host.name: [*sorted(host.runs, reverse=True), *map(node_name, numbers[host.name])]
        for host in hosts.hosts
    }
    folders = {name: out / host / "members" / name for host in members for name in members[host]}
    aliases = {name: [hosts.host_of(name).address or name] for name in (CLOUD, LEDGER)}
    aliases[CLOUD].append(_near_address(hosts.host_of(CLOUD)))
    with claim_folder(request, world) as run:
        pack_members(world, run, folders, aliases)
    for host in hosts.hosts:
        folder, names = out / host.name, members[host.name]
        if host.runs:
            (folder / RESULTS).mkdir()
        if CLOUD in host.runs:  # so that `edgefed watch results` has something to read
            shutil.copytree(run.path, folder / RESULTS, dirs_exist_ok=True)
        arguments = {name: _arguments(hosts, host, name, in_docker=False) for name in names}
        services = {name: _service(hosts, host, name) for name in names}
        if world.scenario.functions:
            arguments = {name: _live_arguments(hosts, host, name, world.scenario) for name in names}
            _make_live(services, arguments)
        compose = {"services": services}
        (folder / "docker-compose.yml").write_text(yaml.safe_dump(compose, sort_keys=False))
        commands = map(shlex.join, arguments.values())
        lines = "\n".join(f'edgefed {command} &\npids="$! $pids"' for command in commands)
        (folder / "start.sh").write_text(_SCRIPT.format(commands=lines))
        (folder / "start.sh").chmod(0o755)
    if world.scenario.functions:
        _write_addresses(hosts, world.scenario, run, folders[node_name(0)])
    return members


def _arguments(hosts: Hosts, host: Host, member: str, *, in_docker: bool) -> list[str]:
    def address(service: str, port: int) -> str:
        owner = hosts.host_of(service)
        if service == member:
            return join("0.0.0.0" if in_docker else host.interface, port)
        if owner is host:
            return join(service if in_docker else _near_address(host), port)
        return join(str(owner.address), port)

    arguments = ["serve", f"members/{member}", "--cloud", address(CLOUD, hosts.ports.cloud)]
    if member != LEDGER:
        arguments += ["--fleet", address(CLOUD, hosts.ports.fleet)]
    if member in host.runs:
        arguments += ["--ledger", address(LEDGER, hosts.ports.ledger), "--out", RESULTS]
    return arguments


def _live_arguments(hosts: Hosts, host: Host, member: str, scenario: Scenario) -> list[str]:
    arguments = _arguments(hosts, host, member, in_docker=False)
    if (node := node_index(member)) is None:
        return arguments
    # Neighbours call a node at the address that the cloud sees it come from, so that must not be
    # loopback, even on the cloud's own host.
    alone, cloud = len(hosts.hosts) == 1, hosts.host_of(CLOUD)
    interface = host.interface if alone or host.address or host.listen else "0.0.0.0"
    return [
        *arguments[:2],
        *(
            "--cloud",
            join(_near_address(cloud) if alone else str(cloud.address), hosts.ports.cloud),
        ),
        *("--clients", join(scenario.live.host, _clients_port(scenario, node))),
        *("--peers", join(interface, hosts.ports.peers + node)),
    ]


def _clients_port(scenario: Scenario, node: int) -> int:
    return (scenario.live.port or CLIENTS_PORT) + node


def _make_live(services: dict[str, Any], arguments: dict[str, list[str]]) -> None:
    """On the host's own network, so that the cloud sees each node's real address."""
    earlier: list[str] = []
    for name, service in services.items():
        service.pop("ports", None)
        service |= {"command": shlex.join(arguments[name]), "network_mode": "host"}
        service |= {"stop_grace_period": "2m", "depends_on": [*earlier]}
        earlier += [name] * (name in (CLOUD, LEDGER))


def _write_addresses(hosts: Hosts, scenario: Scenario, run: RunFolder, node_folder: Path) -> None:
    """For `edgefed replay`, and for the user to read."""
    addresses, private = Addresses(nodes=[]), is_loopback(scenario.live.host)
    for host in hosts.hosts:
        name = scenario.live.host if private else host.address or host.name
        for node in hosts.node_numbers()[host.name]:
            url = f"http://{join(name, _clients_port(scenario, node))}"
            addresses.nodes.append(NodeAddress(node, url))
    if not private:
        write_secret(run.path / TOKEN_FILE, (node_folder / TOKEN_FILE).read_bytes())
        addresses.token_file = TOKEN_FILE
    write_addresses(run.path, addresses)


def _near_address(host: Host) -> str:
    """Where a host reaches its own services."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host.interface, host.interface)


def _service(hosts: Hosts, host: Host, member: str) -> dict[str, Any]:
    ports = hosts.ports
    listening = {CLOUD: [ports.cloud, ports.fleet], LEDGER: [ports.ledger]}.get(member, [])
    sockets = f"state established dport = :{ports.cloud}"
    mounts = [f"members/{member}"]
    if listening:
        sockets = f"state listening sport = :{listening[0]}"
        mounts.append(RESULTS)
    service = {
        "image": "${EDGEFED_IMAGE:-edgefed}",
        "pull_policy": "never",
        "command": shlex.join(_arguments(hosts, host, member, in_docker=True)),
        # Only the owner of the keys can read them.
        "user": "${EDGEFED_USER:?put EDGEFED_USER=UID:GID, the owner of this folder, in .env}",
        "working_dir": "/host",
        "volumes": [f"./{mount}:/host/{mount}" for mount in mounts],
        "init": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "restart": "on-failure:2",
        "healthcheck": {
            "test": f"ss -Htn {sockets} | grep -q .",
            "interval": "20s",
            "start_period": "180s",
        },
    }
    if listening and hosts.is_called_from_afar(member):
        service["ports"] = [f"{join(host.interface, port)}:{port}" for port in listening]
    return service
