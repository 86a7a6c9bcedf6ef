"""Calling a user's class: it is shown copies, and its failures name the line that caused them."""

import sysconfig
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

import numpy as np

from edgefed.base.errors import EdgefedError, RunError

T = TypeVar("T")

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_built_in(plugin: type) -> bool:
    return plugin.__module__.startswith(("edgefed.", "edgefed_server."))


def read_only(value: T) -> T:
    """A copy of an array, or of a named tuple or dictionary of arrays, that refuses writes.

    The flag alone would not do, because torch writes through it.
    """
    copy: Any = value
    if isinstance(value, np.ndarray):
        copy = value.copy()
        copy.setflags(write=False)
    elif isinstance(value, tuple):
        copy = type(value)(*map(read_only, value))
    elif isinstance(value, dict):
        copy = {name: read_only(item) for name, item in value.items()}
    return copy


class blame:
    """Within this block, an exception or `sys.exit` becomes a RunError that names the plug-in."""

    def __init__(self, noun: str, plugin: type) -> None:
        self._name = f"The {noun} {plugin.__name__}"

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if isinstance(error, EdgefedError) or not isinstance(error, Exception | SystemExit):
            return
        cause = f"{type(error).__name__}: {' '.join(str(error).split())}"
        if isinstance(error, SystemExit):
            cause = "it called sys.exit()"
        elif "read-only" in cause:
            cause += ". What it is shown cannot be changed, so work on a .copy()"
        raise RunError(f"{self._name} failed {_place(trace)}: {cause.rstrip('.')}.") from error


def _place(trace: TracebackType | None) -> str:
    """The deepest line that is the user's own, or else the deepest of all."""
    frames = list(traceback.walk_tb(trace))
    own = [
        (frame, line)
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(_LIBRARIES)
        and not frame.f_globals.get("__name__", "").startswith("edgefed")
    ]
    [place] = traceback.StackSummary.extract((own or frames)[-1:])
    source = f" (`{place.line}`)" if place.line else ""
    return f"in {Path(place.filename).name}, line {place.lineno}{source}"
