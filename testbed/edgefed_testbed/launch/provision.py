"""Giving each member of a run a folder with its own keys and no more than it needs to know."""

import shutil
from collections.abc import Iterable, Mapping
from functools import partial

from edgefed.base.model import save_model
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import initial_model
from edgefed.world import World, save_world
from edgefed_protocol.identity.keys import CLOUD, LEDGER, make_keys, node_index, node_name
from edgefed_protocol.log.genesis import make_genesis
from edgefed_testbed.user_code import run_apart


def member_names(world: World) -> list[str]:
    return [LEDGER, CLOUD, *map(node_name, range(world.nodes))]


def provision(
    world: World, run: RunFolder, hosts: Mapping[str, Iterable[str]] | None = None
) -> None:
    """Fill `run.members`, or only refresh the scenario there if that was done before.

    `hosts` adds names and addresses to the certificates of the cloud and the ledger.
    """
    # The run's own genesis is written last, so without it the folders may be incomplete.
    if not run.genesis.exists():
        shutil.rmtree(run.members, ignore_errors=True)
        genesis = make_genesis(world, make_keys(run.members, world.nodes, hosts or {}))
        for name in member_names(world):
            given, node = RunFolder(run.members / name), node_index(name)
            write_atomically(given.genesis, genesis.data)
            save_world(world, given.world, [] if node is None else [node])
        first_model = RunFolder(run.members / CLOUD).model
        weights = run_apart(world.scenario, partial(initial_model, world))
        save_model(first_model, weights, world.scenario.policy)
        write_atomically(run.genesis, genesis.data)
    run.members.chmod(0o700)  # also one that 0.2.0 made
    for name in member_names(world):
        write_atomically(RunFolder(run.members / name).scenario, world.scenario.to_toml().encode())
