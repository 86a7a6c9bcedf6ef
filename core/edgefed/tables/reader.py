"""The one reader of users' tables: CSV, JSON Lines or Parquet, compressed or not."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping, filter_drop, find_column, fold
from edgefed.tables.delimited import csv_layout
from edgefed.tables.files import File, open_file
from edgefed.tables.layouts import Layout, literal
from edgefed.tables.parsing import Parser
from edgefed.tables.records import json_layout, parquet_layout
from edgefed.tables.spellings import Spelling

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "1GB",  # past it, DuckDB spills to the temporary folder
    "threads": min(os.cpu_count() or 1, 8),  # the buffers of more would not fit that limit
}

Database = duckdb.DuckDBPyConnection


@dataclass(frozen=True)
class Table:
    """A file's wanted columns, parsed into the DuckDB table `cells`, in the file's order.

    Text is trimmed. Numbers are doubles, and so are times: dates become seconds since 1970.
    A row that is left out stays in `cells`, so that rows can be found in the file. Its column
    `dropped` holds an index into the layout's drops.
    """

    database: Database
    layout: Layout
    headings: dict[str, str]  # of the columns that the file has, by name, like the next
    spellings: dict[str, Spelling]  # of those that are not text
    lists: list[str]  # the columns with a list in each row
    unused_headings: list[str]
    rows: int
    dropped_rows: dict[str, int]  # by the reason

    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that the file has. An empty cell is NaN, or None in a column of text."""
        fetched = self.database.sql("FROM cells WHERE dropped IS NULL").fetchnumpy()
        blanks: Any = dict.fromkeys(self.headings) | dict.fromkeys(self.spellings, np.nan)
        return {
            name: np.where(np.ma.getmaskarray(fetched[name]), blanks[name], fetched[name])
            for name in self.headings
        }

    def column(self, expression: str) -> np.ndarray:
        """An SQL expression on `cells`, for every row. Threads may call this together."""
        with self.database.cursor() as cursor:
            # `execute` would first copy the whole result, which takes five times as long.
            return cursor.sql(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def first_row(self, what: str, condition: str) -> tuple[Any, ...] | None:
        """The index, and an SQL expression, of the first kept row that meets a condition."""
        where = f"dropped IS NULL AND ({condition})"
        query = f"SELECT rowid, {what} FROM cells WHERE {where} ORDER BY rowid LIMIT 1"
        return self.database.execute(query).fetchone()

    def require(self, name: str, condition: str, expected: str) -> None:
        """Refuse the first row in which an SQL condition on `cells` is false."""
        if row := self.first_row(f'"{name}"', f"NOT ({condition})"):
            shown = "empty" if row[1] in (None, [None]) else f"{row[1]!r:.80}".removesuffix(".0")
            raise self.layout.error(
                row[0], f"'{self.headings[name]}' is {shown}. It must be {expected}."
            )


@contextmanager
def open_table(
    path: Path,
    columns: Sequence[Column],
    mapping: ColumnMapping | None = None,
    *,
    mapping_key: str | None = None,
    time_format: str | None = None,
    filters: Mapping[str, Sequence[str]] | None = None,
    named_formats: Callable[[Database, File], Layout | None] = lambda *_: None,
) -> Iterator[Table]:
    """Read a file, or raise an InputError that names the place and the cause.

    `mapping` overrides the usual headings, and messages call that setting `mapping_key`.
    `filters` lists the values to keep, by heading or position. `named_formats` gives the layout
    of a file in a format of the caller's own.
    """
    with (
        tempfile.TemporaryDirectory(prefix="edgefed-") as scratch,
        duckdb.connect(config=_CONFIG | {"temp_directory": scratch}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        file, layout, mapping = open_file(path, Path(scratch)), None, mapping or {}
        try:
            layout = named_formats(database, file) or _find_layout(database, file, columns, mapping)
            found = {each: find_column(layout, each, mapping, mapping_key) for each in columns}
            positions = {column: at for column, at in found.items() if at is not None}
            table = _load(database, layout, positions, time_format, filters or {})
        except duckdb.Error as error:
            # DuckDB's own account, without its advice on options that users cannot set.
            text = re.split(r"Possible |Try |\n\s*file =|\nLINE ", str(error))[0]
            cause = " ".join(text.split()).split("Error: ", 1)[-1][:400]
            advice = layout.encoding_advice if layout and "unicode" in text.lower() else ""
            raise InputError(f"Cannot read {path}: {cause}{advice}") from None
        _check_rows(table, [column.name for column in columns if column.required])
        yield table


def _find_layout(
    database: Database, file: File, columns: Sequence[Column], mapping: ColumnMapping
) -> Layout:
    """Tell the format from the file's first bytes, whatever its name."""
    if file.head.startswith(b"PAR1"):
        return parquet_layout(database, file)
    if file.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file.path} is a workbook or a zip archive. Save the table as CSV.")
    if b"\0" in file.head:
        raise InputError(
            f"{file.path} is not UTF-8 text, Parquet, gzip or zstd. Save it as CSV in UTF-8."
        )
    if not file.text.strip():
        raise InputError(f"{file.path} is empty.")
    if "".join(file.text[:1000].split()).startswith(('{"', '[{"')):
        return json_layout(database, file)
    return csv_layout(file, columns, mapping)


def _load(
    database: Database,
    layout: Layout,
    positions: Mapping[Column, int],
    time_format: str | None,
    filters: Mapping[str, Sequence[str]],
) -> Table:
    filtered = [filter_drop(layout, key, values) for key, values in filters.items()]
    layout = replace(layout, drops=[*layout.drops, *(drop for _, drop in filtered)])
    used = {*positions.values(), *(position for position, _ in filtered)}
    sources = {column: (at, f"c{at}") for column, at in positions.items()}
    days = [at for at, heading in enumerate(layout.headings) if fold(heading) == "date"]
    for column, at in positions.items():
        # Logs often keep the day and the time of day apart.
        if column.kind == "time" and days and layout.types[at] in ("VARCHAR", "TIME"):
            text, day = f"c{at}::VARCHAR", f"c{days[0]}"
            is_clock = rf"regexp_matches({text}, '^\s*\d\d?:')"
            sources[column] = at, f"if({is_clock}, {day} || ' ' || trim({text}), {text})"
            used.add(days[0])
    spellings = Parser(database, layout, sources, time_format).load()

    query = "SELECT dropped, count(*), min(rowid) FROM cells GROUP BY 1 ORDER BY 1"
    counts = database.execute(query).fetchall()
    drops = [(layout.drops[i], rows, first) for i, rows, first in counts if i is not None]
    for drop, _, first_row in drops:
        if drop.is_fault:
            raise layout.error(first_row, f"{drop.reason}.")
    return Table(
        database,
        layout,
        {column.name: layout.headings[at] for column, at in positions.items()},
        spellings,
        [column.name for column, at in positions.items() if layout.holds_lists(at)],
        [heading for at, heading in enumerate(layout.headings) if heading and at not in used],
        sum(rows for _, rows, _ in counts),
        {drop.reason: rows for drop, rows, _ in drops},
    )


def _check_rows(table: Table, required: Sequence[str]) -> None:
    layout = table.layout
    if not table.rows:
        raise InputError(f"{layout.path} has a header but no rows.")
    for name in required:
        given = f'"{name}" IS NOT NULL'
        if name in table.lists:
            given += f' AND list_count("{name}") = len("{name}")'
        table.require(name, given, "given in every row")
    # With a column of numbers or times, a second header has already failed to parse.
    if layout.rows_before_data and not table.spellings:
        same = (f'"{name}" = trim({literal(text)})' for name, text in table.headings.items())
        if row := table.first_row("true", " AND ".join(same)):
            raise layout.error(row[0], "the header comes again, as in joined files. Remove it.")
