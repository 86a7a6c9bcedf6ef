"""Reading a request log into arrays, in order of time."""

import re
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.errors import InputError
from edgefed.scenario.limits import MAX_CYCLES, MAX_KINDS, MAX_REQUESTS, MAX_SIZE_BITS
from edgefed.scenario.trace import Trace
from edgefed.tables.columns import fold
from edgefed.tables.reader import Column, Table, open_table
from edgefed.workloads.traces.numbering import UNKNOWN, number_keys

# fmt: off
COLUMNS = (
    Column("object", "text", (
        "url", "key", "item", "content", "object_id", "obj", "obj_id", "uri", "path", "file",
        "request_uri", "cs_uri_stem", "resource", "item_id", "content_id", "file_id", "video_id",
        "movie_id", "task", "task_id", "id",
    ), required=True),
    Column("time", "time", (
        "timestamp", "ts", "datetime", "date", "time_s", "time_ms", "timestamp_ms", "time_local",
        "arrival", "arrival_time",
    )),
    Column("client", "text", (
        "client_id", "user", "user_id", "ip", "client_ip", "c_ip", "remote_addr", "host", "device",
    )),
    Column("node", "text", ("node_id", "edge", "edge_id", "site", "site_id", "pop", "cell")),
    Column("family", "text", ("family_id",)),
    Column("size", "whole", (
        "bytes", "bits", "size_bytes", "size_bits", "result_size", "result_bytes", "result_bits",
        "object_size", "obj_size", "content_length", "body_bytes_sent", "bytes_sent", "sc_bytes",
    )),
    Column("input_size", "whole", ("input", "input_bytes", "input_bits", "request_size")),
    Column("cycles", "whole", ("cpu_cycles", "work")),
)
# fmt: on
_SIZES = ("size", "input_size", "cycles")
_UNITS_S = {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_DATES_AS_NUMBERS = {
    (25_569, 60_000): ("a spreadsheet's days", "time_unit_s = 86400"),
    (1970e4, 2100e4): ("years, months and days", 'time_format = "%Y%m%d"'),
    (1970e10, 2100e10): ("dates and times of day", 'time_format = "%Y%m%d%H%M%S"'),
}


class Labels(NamedTuple):
    """A column of text, with each distinct value held once."""

    codes: np.ndarray  # int32 [request]: an index into the others, or UNKNOWN for an empty cell
    names: np.ndarray
    hashes: np.ndarray  # uint64: half of the name's MD5, so equal on any machine


class _Sorting(NamedTuple):
    order: np.ndarray  # the file's rows, earliest first; equal times keep their order
    times: np.ndarray | None
    unsorted_rows: int


@dataclass(frozen=True, eq=False)
class Log:
    path: Path
    objects: Labels  # numbered by first request, so a number tells nothing about the future
    clients: Labels | None
    nodes: Labels | None
    families: np.ndarray  # int64 [object], numbered by first request
    time_s: np.ndarray | None  # since the first request
    sizes: dict[str, np.ndarray]  # each object's largest, in bits or cycles; NaN if never given
    layout: str
    columns: dict[str, str]  # how each one was read
    unused_headings: list[str]
    unsorted_rows: int  # those earlier than the row above
    resized_objects: int

    @property
    def requests(self) -> int:
        return len(self.objects.codes)


def read_log(trace: Trace) -> Log:
    assert trace.path
    path = Path(trace.path)
    with open_table(
        path,
        COLUMNS,
        trace.columns.model_dump(exclude_none=True),
        mapping_key="trace.columns",
        time_format=trace.time_format,
    ) as table:
        if table.rows > MAX_REQUESTS:
            raise InputError(f"{path} has over {MAX_REQUESTS:,} rows. Keep a shorter period.")
        columns = {name: f"'{heading}'" for name, heading in table.headings.items()}
        factors = _size_factors(table, trace)
        for name in factors.keys() - {"cycles"}:
            columns[name] += ", in bits" if factors[name] == 1 else ", in bytes"

        if "time" in table.headings:
            table.require("time", "time IS NOT NULL", "given, to put the request in a slot")
            table.require("time", "abs(time) < 1e20", "between -1e20 and 1e20")

        # Each column has steps that use one core, so the columns go side by side.
        with ThreadPoolExecutor(3) as pool:
            sorting = pool.submit(_sort_by_time, table)
            labels = {
                name: pool.submit(_labels, table, name, sorting)
                for name in ("object", "client", "node", "family")
                if name in table.headings
            }
            order, time_s, unsorted_rows = sorting.result()
            logged = {name: table.column(f"coalesce({name}, {UNKNOWN})") for name in factors}
            objects = labels["object"].result()
            sizes, resized = {}, np.zeros(len(objects.names), np.bool_)
            for name, factor in factors.items():
                sizes[name] = _largest(objects.codes, logged.pop(name), order, resized) * factor
            clients, nodes, families = (
                labels[n].result() if n in labels else None for n in ("client", "node", "family")
            )

        if time_s is not None:
            unit_s = _time_unit_s(table, trace, time_s[0], time_s[-1])
            time_s -= time_s[0]
            time_s *= unit_s
            spelling = table.spellings["time"].name
            columns["time"] += f", as {spelling}" + f" of {unit_s:g} s" * ("numbers" in spelling)

    return Log(
        path,
        objects,
        clients,
        nodes,
        _first_families(objects, families),
        time_s,
        sizes,
        table.layout.description,
        columns,
        table.unused_headings,
        unsorted_rows,
        int(resized.sum()),
    )


def _first_families(objects: Labels, families: Labels | None) -> np.ndarray:
    """An object's family is that of its first request. Objects with none there share one."""
    if families is None:
        return np.zeros(len(objects.names), np.int64)
    first_rows = np.maximum.accumulate(objects.codes).searchsorted(np.arange(len(objects.names)))
    keys = (families.codes[first_rows] - UNKNOWN + 1).astype(np.uint64)
    return number_keys(keys, MAX_KINDS)[0].astype(np.int64)


def _size_factors(table: Table, trace: Trace) -> dict[str, int]:
    """What turns each column of sizes into bits or cycles. Refuses sizes out of range."""
    factors = {}
    for name in filter(table.headings.__contains__, _SIZES):
        unit = trace.size_unit or (
            "bits" if fold(table.headings[name]).endswith("bits") else "bytes"
        )
        factors[name] = 1 if name == "cycles" or unit == "bits" else 8
        most = MAX_CYCLES if name == "cycles" else MAX_SIZE_BITS // factors[name]
        table.require(name, f"{name} BETWEEN 0 AND {most}", f"from 0 to {most:,}, or empty")
    return factors


def _time_unit_s(table: Table, trace: Trace, earliest: float, latest: float) -> float:
    if "numbers" not in table.spellings["time"].name:
        return 1.0
    if trace.time_unit_s:
        return trace.time_unit_s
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


def _sort_by_time(table: Table) -> _Sorting:
    if "time" not in table.headings:
        return _Sorting(np.arange(table.rows, dtype=np.int32), None, 0)
    times = table.column("time")
    unsorted_rows = int(np.count_nonzero(times[1:] < times[:-1]))
    if not unsorted_rows:
        return _Sorting(np.arange(table.rows, dtype=np.int32), times, 0)
    order = _rough_order(times)
    times = times[order]
    if (times[1:] < times[:-1]).any():
        exact = np.argsort(times, kind="stable")  # quick, as little is left out of place
        order, times = order[exact], times[exact]
    return _Sorting(order, times, unsorted_rows)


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


def _labels(table: Table, column: str, sorting: Future[_Sorting]) -> Labels:
    # Ten million strings are too many for Python, so 64-bit keys stand in for them. Even among
    # MAX_KINDS names, two share a key in under one log in a million. DuckDB's hash mixes a
    # string's 8-byte words lightly, so the key also covers the string shifted against them.
    key = f"if(strlen({column}) <= 7, hash({column}), hash({column}, '...' || {column}))"
    key = f"if({column} IS NULL, 0::UBIGINT, {key})"
    keys, order = table.column(key), sorting.result().order
    keys = keys[order]
    codes, first_rows = number_keys(keys, MAX_KINDS)
    del keys
    if len(first_rows) > MAX_KINDS:
        raise InputError(
            f"{table.layout.path} names more than the limit of {MAX_KINDS:,} {column}s. "
            "Keep a sample of them, or a shorter period."
        )
    # A name hashes alike whether a program has saved 7 as 7.0, or é as two characters.
    plain = rf"regexp_replace({column}, '^(\d+)\.0$', '\1')"
    plain = f"nfc_normalize(if({column} LIKE '%.0', {plain}, {column}))"
    with table.database.cursor() as cursor:
        cursor.register("firsts", {"row": order[first_rows], "code": np.arange(len(first_rows))})
        found = cursor.execute(
            f"SELECT code, {column} AS name, md5_number_lower({plain}) AS hash "
            "FROM cells JOIN firsts ON cells.rowid = firsts.row"
        ).fetchnumpy()
    by_code = np.argsort(found["code"])
    return Labels(codes, found["name"][by_code], found["hash"][by_code])


@compiled
def _largest(
    codes: np.ndarray, values: np.ndarray, order: np.ndarray, resized: np.ndarray
) -> np.ndarray:
    """Each object's largest known value, or NaN. Marks in `resized` those with several."""
    largest = np.full(len(resized), np.nan)
    for row, code in enumerate(codes):
        value = values[order[row]]
        if value != UNKNOWN and value != largest[code]:
            resized[code] |= not np.isnan(largest[code])
            largest[code] = np.fmax(largest[code], value)
    return largest
