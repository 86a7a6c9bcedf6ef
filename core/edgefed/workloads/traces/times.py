"""A log's times: their unit, and the order that they put the requests in."""

import re
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.scenario.limits import MAX_REQUESTS
from edgefed.scenario.trace import Trace
from edgefed.tables.reader import Table

_UNITS_S = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_DATES_AS_NUMBERS = {
    (25_569, 60_000): ("a spreadsheet's days", "time_unit_s = 86400"),
    (1970e4, 2100e4): ("years, months and days", 'time_format = "%Y%m%d"'),
    (1970e10, 2100e10): ("dates and times of day", 'time_format = "%Y%m%d%H%M%S"'),
}
_NEARBY_ROWS = 4096


class Ordering(NamedTuple):
    order: np.ndarray  # each request's row, earliest first; equal times keep their order
    times: np.ndarray | None  # [request]
    unsorted_rows: int  # those earlier than the row above


def order_requests(table: Table, repeats: np.ndarray | None) -> Ordering:
    """`repeats` says how many requests each row stands for, if that is not always one."""
    # Fresh memory is slow, so rows in the file's own order are not listed until they must be.
    order = None if repeats is None else np.arange(len(repeats), dtype=np.int32).repeat(repeats)
    times, unsorted_rows = None, 0
    if "time" in table.headings:
        times = table.column("coalesce(time, 0)")  # rows that were left out have none
        times = times if order is None else times[order]
        unsorted_rows = int(np.count_nonzero(times[1:] < times[:-1]))
        # A stable sort is quick only if no row is far from its place, as in a server's log.
        if (np.diff(times[::_NEARBY_ROWS]) < 0).any():
            order, times = _reordered(order, times, _rough_order(times))
        if unsorted_rows and (times[1:] < times[:-1]).any():
            order, times = _reordered(order, times, np.argsort(times, kind="stable"))
    if order is None:
        order = np.arange(table.rows, dtype=np.int32)
    return Ordering(order, times, unsorted_rows)


def _reordered(
    order: np.ndarray | None, times: np.ndarray, places: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return places if order is None else order[places], times[places]


def time_unit_s(table: Table, trace: Trace, earliest: float, latest: float) -> float:
    if "numbers" not in table.spellings["time"].name:
        return 1.0
    if trace.time_unit_s:
        return trace.time_unit_s
    if table.layout.fixed_columns:
        return 1.0
    # A word of its own, as in time_ms, timeMs and "time (ms)", but not in "status".
    words = re.findall(r"[A-Z]?[a-zµμ]+|[A-Z]+", table.headings["time"])
    if words and words[-1].casefold() in _UNITS_S:
        return _UNITS_S[words[-1].casefold()]
    for (low, high), (meaning, fix) in _DATES_AS_NUMBERS.items():
        if trace.slot_s and low <= earliest and latest < high:  # otherwise only the order matters
            raise InputError(
                f"{table.layout.path}: times such as {earliest:.15g} are ambiguous, as they could "
                f"be {meaning}. If so, set trace.{fix}. "
                "If they are seconds, set trace.time_unit_s = 1."
            )
    # Counted in seconds from 1970, 1e11 is the year 5138.
    return next((unit_s for unit_s in (1.0, 1e-3, 1e-6) if latest * unit_s < 1e11), 1e-9)


def _rough_order(times: np.ndarray) -> np.ndarray:
    """The rows by rounded time, and then by number.

    Both fit in one integer, and numpy sorts integers ten times as fast as a stable argsort.
    """
    row_bits, earliest = MAX_REQUESTS.bit_length(), times.min()
    steps = 1 << (62 - row_bits)
    keys = ((times - earliest) / (times.max() - earliest) * steps).astype(np.int64)
    keys <<= row_bits
    keys |= np.arange(len(times), dtype=np.int32)
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys.astype(np.int32)
