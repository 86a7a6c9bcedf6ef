"""Reading a request log into arrays, in order of time."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.errors import InputError
from edgefed.scenario import MAX_KINDS
from edgefed.tables.columns import fold
from edgefed.tables.reader import Column, Table, open_table
from edgefed.traces.settings import Trace

UNKNOWN = -1
MAX_SIZE_BITS = 10**11
MAX_CYCLES = 10**13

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
    Column("size", "whole", (
        "bytes", "bits", "size_bytes", "size_bits", "result_size", "result_bytes", "result_bits",
        "object_size", "obj_size", "content_length", "body_bytes_sent", "bytes_sent", "sc_bytes",
    )),
    Column("input_size", "whole", ("input", "input_bytes", "input_bits", "request_size")),
    Column("cycles", "whole", ("cpu_cycles", "work")),
)
# fmt: on
_SIZES = ("size", "input_size", "cycles")


class Labels(NamedTuple):
    """A column of text, with each distinct value held once."""

    codes: np.ndarray  # int32 [request]: an index into the others, or UNKNOWN for an empty cell
    names: np.ndarray
    hashes: np.ndarray  # uint64: half of the name's MD5, so equal on any machine


@dataclass(frozen=True, eq=False)
class Log:
    path: Path
    objects: Labels  # numbered by first request, so a number tells nothing about the future
    clients: Labels | None
    nodes: Labels | None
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
        columns = {name: f"'{heading}'" for name, heading in table.headings.items()}
        factors = _size_factors(table, trace)
        for name in factors.keys() - {"cycles"}:
            columns[name] += ", in bits" if factors[name] == 1 else ", in bytes"

        time_s, order, unsorted_rows = None, None, 0
        if "time" in table.headings:
            table.require("time", "time IS NOT NULL", "given, to put the request in a slot")
            time_s = table.database.execute("SELECT time FROM cells").fetchnumpy()["time"]
            if unsorted_rows := int((time_s[1:] < time_s[:-1]).sum()):
                order = np.argsort(time_s, kind="stable")
                time_s = time_s[order]
            unit_s = _time_unit_s(table, trace, time_s[-1])
            time_s = (time_s - time_s[0]) * unit_s
            spelling = table.spellings["time"].name
            columns["time"] += f", as {spelling}" + f" of {unit_s:g} s" * ("numbers" in spelling)

        extremes = [f"max({name}) * {factor} AS {name}" for name, factor in factors.items()]
        changes = " OR ".join(f"min({name}) < max({name})" for name in factors) or "false"
        objects, facts = _labels(
            table, "object", order, *extremes, f"({changes}) IS true AS resized"
        )
        clients, nodes = (
            _labels(table, name, order)[0] if name in table.headings else None
            for name in ("client", "node")
        )
        unused = [each for each in table.layout.headings if each not in table.headings.values()]

    if len(objects.names) > MAX_KINDS:
        raise InputError(
            f"{path} names {len(objects.names):,} objects, and the limit is {MAX_KINDS:,}. "
            "Keep a sample of the objects, or a shorter period."
        )
    objects, old_codes = _by_first_request(objects)
    sizes = {name: np.ma.filled(facts[name], np.nan)[old_codes] for name in factors}
    return Log(
        path,
        objects,
        clients,
        nodes,
        time_s,
        sizes,
        table.layout.description,
        columns,
        list(filter(None, unused)),
        unsorted_rows,
        int(facts["resized"].sum()),
    )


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


def _time_unit_s(table: Table, trace: Trace, latest: float) -> float:
    if "numbers" not in table.spellings["time"].name:
        return 1.0
    if trace.time_unit_s:
        return trace.time_unit_s
    if table.headings["time"].lower().rstrip(")]").endswith(("_ms", "(ms", "[ms")):
        return 1e-3
    # Counted in seconds from 1970, 1e11 is the year 5138.
    return next((unit_s for unit_s in (1.0, 1e-3, 1e-6) if latest * unit_s < 1e11), 1e-9)


def _labels(
    table: Table, column: str, order: np.ndarray | None, *aggregates: str
) -> tuple[Labels, dict[str, np.ndarray]]:
    """Number a column's distinct values, and compute these SQL aggregates for each."""
    selected = ", ".join([f"{column} AS name", f"md5_number_lower({column}) AS hash", *aggregates])
    table.database.execute(
        f"CREATE OR REPLACE TABLE labels AS SELECT {selected} FROM cells "
        f"WHERE {column} IS NOT NULL GROUP BY {column}"
    )
    facts = table.database.execute("FROM labels").fetchnumpy()
    # A join returns its rows in any order.
    joined = table.database.execute(
        "SELECT cells.rowid::INTEGER AS row, labels.rowid::INTEGER AS code "
        f"FROM cells JOIN labels ON cells.{column} = labels.name"
    ).fetchnumpy()
    codes = np.full(table.rows, UNKNOWN, np.int32)
    codes[joined["row"]] = joined["code"]
    return Labels(codes if order is None else codes[order], facts["name"], facts["hash"]), facts


def _by_first_request(labels: Labels) -> tuple[Labels, np.ndarray]:
    first = np.full(len(labels.names), len(labels.codes), np.int32)
    np.minimum.at(first, labels.codes, np.arange(len(labels.codes), dtype=np.int32))
    old_codes = np.argsort(first)
    new_codes = np.empty(len(first), np.int32)
    new_codes[old_codes] = np.arange(len(first))
    renumbered = Labels(new_codes[labels.codes], labels.names[old_codes], labels.hashes[old_codes])
    return renumbered, old_codes
