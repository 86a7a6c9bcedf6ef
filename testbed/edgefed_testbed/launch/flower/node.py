"""A node on Flower's runtime: a SuperNode, and a SuperExec that starts the ClientApp."""

from functools import partial

from edgefed_node.app import load_edge
from edgefed_protocol.flower.app_status import reporting
from edgefed_protocol.flower.compat import release_lease
from edgefed_protocol.identity.keys import CA_FILE, CLOUD
from edgefed_protocol.identity.member import Member
from edgefed_protocol.identity.tls import open_channel
from edgefed_protocol.reconnect import await_end
from edgefed_testbed.launch.flower.admission import SUPERNODE_KEY_FILE, load_supernode_key
from edgefed_testbed.launch.flower.programs import (
    Job,
    bypass_proxy,
    flower_home,
    host_app,
    make_programs,
)
from edgefed_testbed.launch.flower.standby import with_standby


def serve_node(member: Member, fleet_address: str) -> None:
    """Be a node until the run is over. The caller must lead a process group of its own."""
    runtime, authority = member.world.scenario.runtime, member.folder / CA_FILE
    key, id_file = load_supernode_key(member.folder), flower_home(member) / "node-id"
    bypass_proxy(fleet_address)
    release_lease(fleet_address, authority, key, id_file, runtime.wait_s)

    options = [
        *("--superlink", fleet_address, "--root-certificates", authority),
        *("--auth-supernode-private-key", member.folder / SUPERNODE_KEY_FILE),
    ]
    # No TLS on the SuperExec's loopback hop, as a node's certificate does not name loopback.
    programs = make_programs(member, "flower-supernode", options, ["--insecure"])
    jobs: tuple[Job, Job]
    if runtime.rounds == "stock":  # no handler stays to hear of the end
        jobs = programs.superexec, partial(_report_end, member)
    else:
        jobs = with_standby(member, programs.superexec, "flwr-clientapp", load_edge)
    host_app(member, programs.server, *jobs)


def await_end_of_run(member: Member) -> None:
    channel = open_channel(member.cloud_address, member.keys, CLOUD)
    await_end(channel, member.world.scenario.runtime.wait_s)


def _report_end(member: Member) -> None:
    with reporting():
        await_end_of_run(member)
