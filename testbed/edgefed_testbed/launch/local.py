"""The `local` runtime: the ledger, the cloud and every node as processes on loopback."""

import os
from functools import partial

from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import for_policy
from edgefed.world import World
from edgefed_ledger import service as ledger_service
from edgefed_ledger.ledger import create_ledger
from edgefed_node import app as node_app
from edgefed_node.warm_up import warm_up
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.flower.messages import stand_alone
from edgefed_protocol.identity.keys import CLOUD, LEDGER
from edgefed_protocol.identity.member import Member
from edgefed_server.cloud import Cloud
from edgefed_testbed.launch.provision import member_names
from edgefed_testbed.launch.supervisor import Supervisor, free_ports


def serve_member(member: Member) -> None:
    """Be the ledger, the cloud or a node, whichever the member's keys say, with no SuperLink."""
    member.out.mkdir(parents=True, exist_ok=True)
    if member.keys.name == LEDGER:
        ledger_service.serve(
            member.folder,
            member.genesis,
            member.run.ledger,
            member.ledger_address,
            member.world.contract,
        )
    elif member.keys.name == CLOUD:
        stand_alone()
        Cloud(member).serve()
    else:
        os.environ.update(member.environment())
        node_app.serve_alone()


def loopback_members(world: World, run: RunFolder) -> dict[str, Member]:
    addresses = [f"127.0.0.1:{port}" for port in free_ports(2)]
    out = run.path.resolve()
    return {
        name: Member((run.members / name).resolve(), out, *addresses)
        for name in member_names(world)
    }


def compile_once(world: World, node: Member) -> None:
    """Compile or load the slot rules here, or on a first run every node would compile them.

    Forks also share what is loaded. A process cannot fork safely once it has run a user's policy
    or, on a machine with a GPU, torch's autograd. So this only evaluates, with a built-in policy.
    """
    stand_in = for_policy(world, "greedy") if world.scenario.own_classes else world
    warm_up(stand_in, 0, "evaluate", Endorser(world, node.genesis, node.keys))


def start_local(world: World, run: RunFolder, supervisor: Supervisor) -> None:
    """Start every member. The run is over when the process named `cloud` ends."""
    members = loopback_members(world, run)
    ledger = members.pop(LEDGER)
    create_ledger(run.ledger, ledger.genesis, ledger.keys)  # so that any Ctrl-C leaves one
    supervisor.start_service(LEDGER, partial(serve_member, ledger))
    compile_once(world, members["node-0"])
    for name, member in members.items():
        supervisor.start(name, partial(serve_member, member))
