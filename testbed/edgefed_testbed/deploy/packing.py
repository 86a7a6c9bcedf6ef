"""Making members' folders that can be taken elsewhere: keys, data and the user's own modules."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch.flower.admission import issue_supernode_keys
from edgefed_testbed.launch.provision import member_names, provision

CODE = "code"  # in a member's folder: the modules that the scenario names as module:Class
FINISHED = "finished"  # in a member's folder: it has nothing left to do


def pack_members(
    world: World, run: RunFolder, folders: Mapping[str, Path], hosts: Mapping[str, Iterable[str]]
) -> None:
    """Fill the folder given for each member. No key is ever written to the run's folder."""
    with TemporaryDirectory() as scratch:
        staged = RunFolder(Path(scratch))
        provision(world, staged, hosts)
        issue_supernode_keys(staged, world.nodes)
        for made in staged.members.iterdir():
            folders[made.name].mkdir(0o700, parents=True, exist_ok=True)
            for file in made.iterdir():
                shutil.copy(file, folders[made.name])
        copy_user_modules(*(folders[name] / CODE for name in member_names(world)))
        write_atomically(run.genesis, staged.genesis.read_bytes())


def copy_user_modules(*destinations: Path) -> None:
    """Copy whatever has been imported from the current folder or from PYTHONPATH."""
    junk = shutil.ignore_patterns("__pycache__", ".*")
    for (root, name), destination in product(_user_modules(), destinations):
        if (root / name).is_dir():
            # Whole, with its data files and the modules that it imports later.
            shutil.copytree(root / name, destination / name, ignore=junk, dirs_exist_ok=True)
        else:
            write_atomically(destination / name, (root / name).read_bytes())


def _user_modules() -> Iterator[tuple[Path, Path]]:
    """Each one's place on the path, and its file or folder below that."""
    roots = {Path(root).resolve() for root in ["", *os.getenv("PYTHONPATH", "").split(os.pathsep)]}
    for name, module in list(sys.modules.items()):
        # Some modules answer any attribute by importing.
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str):
            continue
        path, stem = Path(file).parent.resolve() / Path(file).name, Path(*name.split("."))
        for root in roots:
            if path == root / stem / "__init__.py":
                yield root, stem
            elif path == root / f"{stem}.py":
                yield root, Path(f"{stem}.py")
