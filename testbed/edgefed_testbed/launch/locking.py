"""A run's hold on its folder, and naming what stands in its way: a process or a full disk."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgefed.base.errors import EdgefedError, InputError, RunError

FULL_BELOW_BYTES = 2**20


@contextmanager
def locked(folder: Path, if_taken: str) -> Iterator[None]:
    """Keep others out of the folder. A failure within names a full disk as its cause."""
    # Forked processes inherit the lock, so it lasts until the last of them has gone.
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            ids = " ".join(_holders(folder))
            raise InputError(f"{if_taken} Stop it first{f': kill {ids}' if ids else '.'}") from None
        with naming_a_full_disk(folder):
            yield
    finally:
        os.close(lock)


@contextmanager
def naming_a_full_disk(folder: Path) -> Iterator[None]:
    """SQLite, gRPC and Flower each report a full disk as something else."""
    try:
        yield
    except (EdgefedError, OSError, sqlite3.Error) as error:
        if shutil.disk_usage(folder).free >= FULL_BELOW_BYTES:
            raise
        raise RunError(
            f"The disk that holds {folder} is full. Free some space, then resume. "
            f"The first sign was: {error}"
        ) from None


def _holders(folder: Path) -> list[str]:
    """The ids of the processes that share the lock. /proc/locks names only the one that took it."""
    ids, target = set(), folder.resolve()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            for descriptor in (process / "fd").iterdir():
                with suppress(FileNotFoundError):
                    details = process / "fdinfo" / descriptor.name
                    if descriptor.readlink() == target and "FLOCK" in details.read_text():
                        ids.add(process.name)
    return sorted(ids, key=int)
