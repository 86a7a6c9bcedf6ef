"""Reading a request log into arrays, in order of time."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgefed.base.errors import InputError
from edgefed.scenario.limits import MAX_CYCLES, MAX_REQUESTS, MAX_SIZE_BITS
from edgefed.scenario.trace import Trace
from edgefed.tables.columns import Column, fold, listed
from edgefed.tables.reader import Table, open_table
from edgefed.workloads.traces.formats import LineLayout, named_layout
from edgefed.workloads.traces.labels import Labels, families_of, read_labels
from edgefed.workloads.traces.numbering import UNKNOWN
from edgefed.workloads.traces.times import order_requests, time_unit_s

# fmt: off
COLUMNS = (
    Column("object", "text", (
        "url", "key", "item", "content", "object_id", "obj", "obj_id", "uri", "path", "file",
        "request_uri", "cs_uri_stem", "resource", "item_id", "content_id", "file_id", "video_id",
        "movie_id", "task", "task_id", "id",
    ), required=True, may_be_list=True),
    Column("time", "time", (
        "timestamp", "ts", "datetime", "date", "time_s", "time_ms", "timestamp_ms", "time_local",
        "arrival", "arrival_time", "op_time",
    ), last_resorts=(("time_iso8601",),)),
    Column("client", "text", (
        "client_id", "user", "user_id", "ip", "client_ip", "c_ip", "remote_addr", "device",
    ), last_resorts=(("remote_ip", "remote_host", "source_ip", "src_ip"), ("host",))),
    Column("node", "text", ("node_id", "edge", "edge_id", "site", "site_id", "pop", "cell")),
    Column("family", "text", ("family_id",)),
    Column("count", "whole", ("op_count", "request_count")),
    Column("size", "whole", (
        "bytes", "bits", "size_bytes", "size_bits", "result_size", "result_bytes", "result_bits",
        "object_size", "obj_size", "content_length", "body_bytes_sent", "bytes_sent", "sc_bytes",
    )),
    Column("input_size", "whole", ("input", "input_bytes", "input_bits", "request_size")),
    Column("cycles", "whole", ("cpu_cycles", "work")),
)
# fmt: on
_SIZES = ("size", "input_size", "cycles")


@dataclass(frozen=True, eq=False)
class Log:
    path: Path
    objects: Labels  # numbered by first request, so a number tells nothing about the future
    clients: Labels | None
    nodes: Labels | None
    families: np.ndarray  # int64 [object], numbered by first request
    time_s: np.ndarray | None  # since the first request
    sizes: dict[str, np.ndarray]  # [object]: largest bits or mean cycles; NaN if never given
    layout: str
    columns: dict[str, str]  # how each one was read
    unused_headings: list[str]
    dropped_rows: dict[str, int]  # by the reason
    unsorted_rows: int  # those earlier than the row above
    resized_objects: int

    @property
    def requests(self) -> int:
        return len(self.objects.codes)


def read_log(trace: Trace) -> Log:
    assert trace.path
    with open_table(
        Path(trace.path),
        COLUMNS,
        trace.columns.model_dump(exclude_none=True),
        mapping_key="trace.columns",
        time_format=trace.time_format,
        filters=trace.filter,
        named_formats=partial(named_layout, trace),
    ) as table:
        _refuse_ignored_settings(table, trace)
        factors = _size_factors(table, trace)
        if "time" in table.headings:
            table.require("time", "time IS NOT NULL", "given, to put the request in a slot")
            table.require("time", "abs(time) < 1e20", "between -1e20 and 1e20")
        repeats, dropped = _requests_by_row(table)

        # Each column has steps that use one core, so the columns go side by side. A job waits
        # only for jobs that were submitted before it.
        with ThreadPoolExecutor(3) as pool:
            ordering = pool.submit(order_requests, table, repeats)
            reading = {
                name: pool.submit(read_labels, table, name, ordering)
                for name in ("object", "family", "client", "node")
                if name in table.headings
            }
            order, time_s, unsorted_rows = ordering.result()
            values = {name: table.column(f"coalesce({name}, 'NaN')")[order] for name in factors}
            objects = reading["object"].result()
            sizes, resized_objects = _sizes(values, factors, objects)
        labels = {name: job.result() for name, job in reading.items()}

    families = families_of(objects, labels.get("family"), from_urls=trace.columns.family != "")
    _check_guessed_client(table, trace, labels.get("client"))
    columns = _describe_columns(table, factors)
    if time_s is not None:
        unit_s = time_unit_s(table, trace, time_s[0], time_s[-1])
        time_s -= time_s[0]
        time_s *= unit_s
        if not table.layout.fixed_columns:
            spelling = table.spellings["time"].name
            columns["time"] += f", as {spelling}" + f" of {unit_s:g} s" * ("numbers" in spelling)
    if "family" not in labels and families.any():
        columns["family"] = "the first segment of the object's URL"
    packing = table.layout.file.compression
    return Log(
        Path(trace.path),
        objects,
        labels.get("client"),
        labels.get("node"),
        families,
        time_s,
        sizes,
        table.layout.format + (f", under {packing}" if packing else ""),
        columns,
        table.unused_headings,
        dropped,
        unsorted_rows,
        resized_objects,
    )


def _requests_by_row(table: Table) -> tuple[np.ndarray | None, dict[str, int]]:
    """How many requests each row stands for, unless that is always one, and the rows left out.

    A row with a list of objects first becomes a row for each. From then on, rows of `cells` can
    no longer be found in the file.
    """
    dropped, path, count = dict(table.dropped_rows), table.layout.path, "1"
    empty = {}
    if "count" in table.headings:
        table.require("count", f"count BETWEEN 0 AND {MAX_REQUESTS}", f"from 0 to {MAX_REQUESTS:,}")
        count, empty["the count is 0"] = "coalesce(count, 1)", "count = 0"
    if table.lists:
        empty["the list of objects is empty"] = "len(object) = 0"
    for reason, condition in empty.items():
        query = f"UPDATE cells SET dropped = -1 WHERE dropped IS NULL AND {condition}"
        [(rows,)] = table.database.execute(query).fetchall()
        dropped |= {reason: rows} if rows else {}
    if table.lists:
        items = "SELECT * REPLACE (unnest(object) AS object) FROM cells"
        table.database.execute(f"CREATE OR REPLACE TABLE cells AS {items}")
    repeats = table.column(f"if(dropped IS NULL, {count}, 0)::INT") if dropped or empty else None
    requests = table.rows if repeats is None else repeats.sum(dtype=np.int64)
    if max(requests, table.rows) > MAX_REQUESTS:
        raise InputError(f"{path} has over {MAX_REQUESTS:,} requests. Keep a shorter period.")
    if not requests:
        causes = "; ".join(f"in {rows:,}, {reason}" for reason, rows in dropped.items())
        raise InputError(f"Every row of {path} was left out: {causes}. Check the [trace] settings.")
    return repeats, dropped


def _sizes(
    values: dict[str, np.ndarray], factors: dict[str, int], objects: Labels
) -> tuple[dict[str, np.ndarray], int]:
    """Each object's value in each column of sizes, and how many objects change size."""
    sizes, resized = {}, np.zeros(len(objects.names), np.bool_)
    for name, factor in factors.items():
        if name == "cycles":  # measured work is noisy, so its largest value overstates it
            given = ~np.isnan(values[name])
            total = np.bincount(objects.codes, np.where(given, values[name], 0))
            counts = np.bincount(objects.codes, given)
            sizes[name] = total / np.where(counts, counts, np.nan)
            continue
        smallest, largest = np.full((2, len(objects.names)), np.nan)
        np.fmin.at(smallest, objects.codes, values[name])
        np.fmax.at(largest, objects.codes, values[name])
        sizes[name] = largest * factor
        resized |= smallest < largest
    return sizes, int(resized.sum())


def _describe_columns(table: Table, factors: dict[str, int]) -> dict[str, str]:
    columns = {name: f"'{heading}'" for name, heading in table.headings.items()}
    for name in factors.keys() - {"cycles"}:
        columns[name] += ", in bits" if factors[name] == 1 else ", in bytes"
    if table.lists:
        columns["object"] += ", a list: each item is a request"
    return columns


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


def _refuse_ignored_settings(table: Table, trace: Trace) -> None:
    spelling = table.spellings.get("time")
    is_named, is_lines = bool(table.layout.fixed_columns), isinstance(table.layout, LineLayout)
    for key, is_used, lack in [
        ("time_format", spelling and not is_named, "no time column that needs it"),
        ("time_unit_s", spelling and "numbers" in spelling.name, "no times that are plain numbers"),
        ("size_unit", table.headings.keys() & {"size", "input_size"}, "no column of sizes"),
        ("skip_malformed", is_lines, "not the format of a web server or of Squid"),
        ("encoding", is_lines, "not the format of a web server or of Squid"),
    ]:
        if not is_used and getattr(trace, key) != Trace.model_fields[key].default:
            raise InputError(
                f"trace.{key} has no effect, because {trace.path} has {lack}. Leave it out."
            )


def _check_guessed_client(table: Table, trace: Trace, clients: Labels | None) -> None:
    """A heading that usually means the client may not, which would misplace every request."""
    if clients is None or trace.columns.client is not None:
        return
    heading, doubt = table.headings["client"], None
    if not len(clients.names):  # as user_id is in Caddy's logs
        if any(re.search("(ip|addr)$", fold(other)) for other in table.unused_headings):
            doubt = f"{heading!r} is empty in every row, and another column may name the clients"
    elif fold(heading) == "host":
        requests = np.bincount(clients.codes[clients.codes != UNKNOWN])
        if requests.max() > len(clients.codes) / 2:
            busiest = clients.names[requests.argmax()]
            doubt = f"most requests have the host {busiest!r:.80}, which may name the server"
    if doubt:
        raise InputError(
            f'{trace.path}: {doubt}. Set trace.columns.client to the clients\' column, or to "" '
            f"to spread the requests at random. Unused: {listed(table.unused_headings) or 'none'}."
        )
