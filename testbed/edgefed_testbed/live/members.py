"""Giving each member of a live network its folder, and being one of those members."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from edgefed.base.model import save_model
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.world import World, save_world
from edgefed_ledger import service as ledger_service
from edgefed_node.live.node import Ports, serve_node
from edgefed_node.live.trial import first_model
from edgefed_protocol.identity.keys import CLOUD, LEDGER, make_keys, node_name
from edgefed_protocol.identity.member import Member
from edgefed_protocol.live import TRAFFIC_FILE
from edgefed_protocol.live.secrets import write_node_secrets
from edgefed_protocol.live.serving import run_until_signalled
from edgefed_protocol.log.genesis import load_live_genesis, make_live_genesis
from edgefed_server.live.cloud import LiveCloud
from edgefed_testbed.launch.provision import member_names
from edgefed_testbed.user_code import run_apart

T = TypeVar("T")


def provision_live(
    world: World, run: RunFolder, hosts: Mapping[str, Iterable[str]] | None = None
) -> None:
    """Fill `run.members`, or only refresh the settings there if that was done before.

    `hosts` adds names and addresses to the certificates of the cloud and the ledger.
    """
    folders = [RunFolder(run.members / name) for name in member_names(world)]
    # The run's own genesis is written last, so without it the folders may be incomplete.
    if not run.genesis.exists():
        write_atomically(run.path / TRAFFIC_FILE, b"{}")
        shutil.rmtree(run.members, ignore_errors=True)
        public_keys = make_keys(run.members, world.nodes, hosts or {})
        genesis = make_live_genesis(world.contract, public_keys)
        write_node_secrets(run.members / node_name(node) for node in range(world.nodes))
        model = run_before_forking(world, first_model)
        save_model(RunFolder(run.members / CLOUD).model, model, world.scenario.policy)
        for folder in [*folders, run]:
            write_atomically(folder.genesis, genesis.data)
    for folder in [*folders, run]:
        write_atomically(folder.scenario, world.scenario.to_toml().encode())
        save_world(world, folder.world)


def run_before_forking(world: World, job: Callable[[World], T]) -> T:
    """In this process, so that the nodes share all that the job loads, unless it runs user code.

    A user's functions do not count, since they only ever run in workers.
    """
    return run_apart(world.scenario.resolved({"functions": {}}), partial(job, world))


def serve_live_member(member: Member, ports: Ports) -> None:
    """Be the ledger, the cloud or a node, as the member's keys say, until SIGTERM or SIGINT."""
    member.out.mkdir(parents=True, exist_ok=True)
    if member.keys.name == LEDGER:
        genesis, contract = load_live_genesis(member.folder), member.world.contract
        ledger_service.serve(
            member.folder, genesis, member.run.ledger, member.ledger_address, contract
        )
    elif member.keys.name == CLOUD:
        run_until_signalled(LiveCloud(member).serve)
    else:
        run_until_signalled(partial(serve_node, member, ports))
