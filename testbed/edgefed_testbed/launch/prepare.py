"""Turning a request into a world and a folder, or finding the mistake in it first."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module

from edgefed.base.errors import InputError
from edgefed.base.seeds import libraries_left_as_found
from edgefed.base.settings import validate
from edgefed.base.storage import write_atomically
from edgefed.contracts import try_contract
from edgefed.federation.aggregation import load_aggregation
from edgefed.federation.federation import Federation
from edgefed.node.node import open_nodes
from edgefed.policies import load_policy
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import for_policy, initial_model
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.per_node import policy_of, scenario_of
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed.world import World, load_world, save_world
from edgefed_testbed.launch import RuntimeName
from edgefed_testbed.launch.locking import locked
from edgefed_testbed.launch.request import Request, require_unused
from edgefed_testbed.user_code import run_apart, run_guarded


def draw_world(request: Request) -> World:
    """The request's world, for which a new run loads no policy yet."""
    job = (
        partial(_stored_world, request)
        if request.resume
        else partial(build_world, request.scenario)
    )
    return run_guarded(request.scenario, job)


def resolve_world(request: Request, drawn: World | None = None) -> World:
    """The world as it will be run, with the policy, rule and contract loaded and tried."""
    world = run_guarded(
        request.scenario, partial(_with_plugins, request, drawn or draw_world(request))
    )
    if run_apart(world.scenario, partial(_try_for, request.runtime, world)):
        import_module("torch")  # once here, and not in each process that is forked from this one
    return world


def _with_plugins(request: Request, drawn: World) -> World:
    world = drawn if request.resume else for_policy(drawn)
    load_aggregation(world.scenario.training, world.scenario.aggregation)
    try_contract(world.contract, world.catalogue.result_bits.max(), world.catalogue.cycles.max())
    for name in {policy_of(world.scenario, node) for node in range(world.nodes)}:
        if load_policy(name).centralised and request.runtime != RuntimeName.INLINE:
            raise InputError(
                f"The policy '{name}' needs all nodes in one process. Run it with --runtime inline."
            )
    return world


def _stored_world(request: Request) -> World:
    folder = RunFolder(request.out)
    stored = load_scenario(folder.scenario)
    # A stored scenario is already resolved; one that the user named again is not.
    if _differences(request.scenario, stored) and (
        changed := _differences(for_policy(build_world(request.scenario)).scenario, stored)
    ):
        raise InputError(
            f"The run in {folder.path} was started with other settings for {', '.join(changed)}. "
            "Only [runtime] may change on a resume: leave the rest out, or start a new run."
        )
    world = load_world(stored, folder.world)
    return replace(world, scenario=stored.model_copy(update={"runtime": request.scenario.runtime}))


def try_policy(world: World) -> Federation:
    """Let each kind of node decide one slot, which shows up mistakes before there is a folder."""
    scenario, round_ = world.scenario, schedule_round(world.scenario, 1)
    ordinary = [node for node in range(world.nodes) if str(node) not in scenario.nodes][:1]
    for index in [*ordinary, *map(int, scenario.nodes)]:
        own = scenario_of(scenario, index)
        validate(load_policy(own.policy).Options, own.agent, "[agent]")
        if not load_policy(own.policy).centralised:
            with libraries_left_as_found():
                [node] = open_nodes(world, round_, [index])
                node.begin(round_, {})
                node.order(0)
    return Federation(scenario, initial_model(world))


def _try_for(runtime: RuntimeName, world: World) -> bool:
    """Returns whether the policies took torch."""
    federation = try_policy(world)
    if runtime != RuntimeName.INLINE:
        from edgefed_protocol.identity.tls import MAX_MODEL_BYTES  # inline runs never load gRPC

        for node in range(world.nodes):
            size_bytes = sum(array.nbytes for array in federation.weights_of(node).values())
            if size_bytes > MAX_MODEL_BYTES:
                raise InputError(
                    f"The model of {policy_of(world.scenario, node)} takes "
                    f"{size_bytes / 2**20:.1f} MiB, and the limit between processes is "
                    f"{MAX_MODEL_BYTES / 2**20:g} MiB (a message holds 64 MiB). "
                    "Make it smaller, or use --runtime inline."
                )
    return "torch" in sys.modules


@contextmanager
def claim_folder(request: Request, world: World) -> Iterator[RunFolder]:
    """Make the run's folder, and keep other launchers out of it."""
    folder = RunFolder(request.out)
    folder.path.mkdir(parents=True, exist_ok=True)
    with locked(folder.path, f"A run is still going on in {folder.path}."):
        if not request.resume:
            require_unused(folder.path)  # again: another run may have come and gone meanwhile
            save_world(world, folder.world, range(world.nodes), with_names=True)
        write_atomically(folder.scenario, world.scenario.to_toml().encode())
        yield folder


def _differences(first: Scenario, second: Scenario) -> list[str]:
    theirs = dict(second)
    return [name for name, value in first if name != "runtime" and value != theirs[name]]
