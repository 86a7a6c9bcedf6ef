"""Making members' folders that can be taken elsewhere: keys, data and the user's own modules."""

import os
import pkgutil
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.workloads.building import build_world
from edgefed.world import World
from edgefed_node.live.trial import try_out
from edgefed_protocol.live import TRAFFIC_FILE
from edgefed_testbed.launch.flower.admission import issue_supernode_keys
from edgefed_testbed.launch.prepare import resolve_world, try_policy
from edgefed_testbed.launch.provision import member_names, provision
from edgefed_testbed.launch.request import Request
from edgefed_testbed.live.members import provision_live
from edgefed_testbed.user_code import run_apart, user_folders

CODE = "code"  # in a member's folder: the modules that the scenario names as module:Class
FINISHED = "finished"  # in a member's folder: it has nothing left to do

# Every host installs these, even if here they are found through PYTHONPATH.
_OWN_PACKAGES = re.compile("edgefed(_protocol|_ledger|_server|_node|_testbed)?")


def deployed_world(request: Request) -> World:
    """The world, with the user's classes and functions loaded and tried."""
    if not request.scenario.functions:
        return resolve_world(request)
    world = build_world(request.scenario)
    run_apart(world.scenario, partial(try_out, world))
    return world


def pack_members(
    world: World, run: RunFolder, folders: Mapping[str, Path], hosts: Mapping[str, Iterable[str]]
) -> None:
    """Fill the folder given for each member. No key is ever written to the run's folder."""
    with TemporaryDirectory() as scratch:
        staged = RunFolder(Path(scratch))
        if world.scenario.functions:
            provision_live(world, staged, hosts)
            shutil.copy(staged.path / TRAFFIC_FILE, run.path)
        else:
            provision(world, staged, hosts)
            issue_supernode_keys(staged, world.nodes)
        for made in staged.members.iterdir():
            folders[made.name].mkdir(0o700, parents=True, exist_ok=True)
            for file in made.iterdir():
                shutil.copy(file, folders[made.name])
        copy_user_modules(world, *(folders[name] / CODE for name in member_names(world)))
        write_atomically(run.genesis, staged.genesis.read_bytes())


def copy_user_modules(world: World, *destinations: Path) -> None:
    """Copy the modules that the user's classes import, other than the installed ones."""
    modules = run_apart(world.scenario, partial(_user_modules_in_use, world))
    junk = shutil.ignore_patterns("__pycache__", ".*")
    for (root, name), destination in product(modules, destinations):
        if (root / name).is_dir():
            # Whole, with its data files and the modules that it imports later.
            shutil.copytree(root / name, destination / name, ignore=junk, dirs_exist_ok=True)
        else:
            write_atomically(destination / name, (root / name).read_bytes())


def _user_modules_in_use(world: World) -> list[tuple[Path, Path]]:
    for _, name in world.scenario.own_classes:
        pkgutil.resolve_name(name)
    if world.scenario.own_classes:  # some modules are imported only once a class is called
        try_out(world) if world.scenario.functions else try_policy(world)
    found = set(_user_modules())
    # A package is copied whole, so its own modules need no copy.
    return sorted(
        (root, name) for root, name in found if found.isdisjoint(product([root], name.parents))
    )


def _user_modules() -> Iterator[tuple[Path, Path]]:
    """Each one's place on the path, and its file or folder below that."""
    given = ["", *os.getenv("PYTHONPATH", "").split(os.pathsep), *user_folders]
    roots = {Path(root).resolve() for root in given}
    for name, module in list(sys.modules.items()):
        # Some modules answer any attribute by importing.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or _OWN_PACKAGES.fullmatch(name.partition(".")[0]):
            continue
        path, stem = Path(file).parent.resolve() / Path(file).name, Path(*name.split("."))
        for root in roots:
            if path == root / stem / "__init__.py":
                yield root, stem
            elif path == root / f"{stem}.py":
                yield root, Path(f"{stem}.py")
