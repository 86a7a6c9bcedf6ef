"""Checking what a workload returns, since a user's class is input too."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.guard import blame
from edgefed.base.seeds import libraries_left_as_found, seed_libraries
from edgefed.scenario.limits import MAX_CYCLES, MAX_FAMILIES, MAX_REQUESTS, MAX_SIZE_BITS
from edgefed.workloads.interface import Requests, Workload

_ANY = range(-(2**62), 2**62)


@contextmanager
def calling_workload(kind: type[Workload], seed: int, label: str) -> Iterator[None]:
    """Seed the global generators, in case the class uses them, and blame it for what it raises."""
    with libraries_left_as_found(), blame("workload", kind):
        seed_libraries(seed, "workload", label)
        yield


def checked_requests(given: object, slots: range, nodes: int) -> Requests:
    """A copy whose columns are int64, equally long and within their bounds."""
    if not isinstance(given, Requests):
        raise InputError(
            f"The workload's requests returned {type(given).__name__}. "
            "Return edgefed.Requests(slot, node, task)."
        )
    sizes = range(1, MAX_SIZE_BITS + 1)
    bounds = Requests(
        slots, range(nodes), _ANY, _ANY, range(MAX_FAMILIES), sizes, sizes, range(1, MAX_CYCLES + 1)
    )
    columns = {
        name: whole_numbers(values, name, allowed)
        for name, values, allowed in zip(Requests._fields, given, bounds, strict=True)
        if values is not None or name not in Requests._field_defaults
    }
    lengths = {name: len(column) for name, column in columns.items() if column.ndim}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} {length:,}" for name, length in lengths.items())
        raise InputError(
            f"The workload's columns differ in length: {listed}. Give each a row for every request."
        )
    rows = max(lengths.values(), default=1)
    if rows > MAX_REQUESTS:
        raise InputError(f"The workload has over {MAX_REQUESTS:,} requests. Use fewer slots.")
    return Requests(**{name: np.broadcast_to(column, rows) for name, column in columns.items()})


def whole_numbers(values: object, name: str, allowed: range = _ANY) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:  # lists of unequal lengths
        array = np.asarray(None)
    if array.ndim > 1 or array.dtype.kind not in "iuf":
        raise InputError(
            f"The workload's {name} should be a number or a flat list of numbers, but it is "
            f"{values!r:.60}."
        )
    sound = (array >= allowed.start) & (array < allowed.stop) & (array == array.round())
    if not sound.all():
        limits = "" if allowed is _ANY else f" from {allowed.start:,} to {allowed.stop - 1:,}"
        raise InputError(
            f"The workload's {name} holds {array[~sound][0]}, "
            f"but it should be a whole number{limits}."
        )
    return array.astype(np.int64)
