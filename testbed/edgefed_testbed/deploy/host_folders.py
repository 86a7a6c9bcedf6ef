"""`edgefed deploy`: a folder for each host, with two ways to start its members."""

import shlex
from pathlib import Path
from typing import Any

import yaml

from edgefed_protocol.identity.keys import CLOUD, LEDGER, node_name
from edgefed_testbed.deploy.addresses import join
from edgefed_testbed.deploy.hosts import Host, Hosts
from edgefed_testbed.deploy.packing import pack_members
from edgefed_testbed.launch.prepare import claim_folder, resolve_world
from edgefed_testbed.launch.request import Request

RESULTS = "results"  # in a host's folder: the part of the run's folder that is written there

_SCRIPT = """\
#!/bin/sh
# Runs this host's members without Docker, until the run is over. Run it again to resume.
cd "$(dirname "$0")" || exit
pids=
trap 'kill $pids 2>/dev/null' INT TERM HUP

{commands}

status=0
for pid in $pids; do wait "$pid" || status=$?; done
exit $status
"""


def write_host_folders(hosts: Hosts, request: Request, out: Path) -> dict[str, list[str]]:
    """Returns the members of each host. `request.out` is where their results are to be put."""
    world, numbers = resolve_world(request), hosts.node_numbers()
    members = {host.name: [*host.runs, *map(node_name, numbers[host.name])] for host in hosts.hosts}
    folders = {name: out / host / "members" / name for host in members for name in members[host]}
    aliases = {name: [hosts.host_of(name).address or name] for name in (CLOUD, LEDGER)}
    aliases[CLOUD].append(_near_address(hosts.host_of(CLOUD)))
    with claim_folder(request, world) as run:
        pack_members(world, run, folders, aliases)
    for host in hosts.hosts:
        folder, names = out / host.name, members[host.name]
        if host.runs:
            (folder / RESULTS).mkdir()
        compose = {"services": {name: _service(hosts, host, name) for name in names}}
        (folder / "docker-compose.yml").write_text(yaml.safe_dump(compose, sort_keys=False))
        commands = (shlex.join(_arguments(hosts, host, name, in_docker=False)) for name in names)
        lines = "\n".join(f'edgefed {command} &\npids="$pids $!"' for command in commands)
        (folder / "start.sh").write_text(_SCRIPT.format(commands=lines))
        (folder / "start.sh").chmod(0o755)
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
