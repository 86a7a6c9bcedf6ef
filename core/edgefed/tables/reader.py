"""The one reader of users' tables: CSV, JSON Lines or Parquet, compressed or not."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping, match_columns
from edgefed.tables.delimited import csv_layout
from edgefed.tables.files import File, literal, open_file
from edgefed.tables.filters import Filters, filter_drops
from edgefed.tables.layouts import Layout
from edgefed.tables.parsing import Parser
from edgefed.tables.records import json_layout, parquet_layout
from edgefed.tables.spellings import Spelling

__all__ = ["Column", "Table", "open_table"]

MEMORY_LIMIT = "1GB"  # past it, DuckDB spills to the temporary folder

# Gives the layout of a file in a format of the caller's own, or None for any other file.
NamedFormats = Callable[[duckdb.DuckDBPyConnection, File], Layout | None]


@dataclass(frozen=True)
class Table:
    """A file's wanted columns, parsed into the DuckDB table `cells`, in the file's order.

    Text is trimmed. Numbers are doubles, and so are times: dates become seconds since 1970.
    A row that is left out stays in `cells`, so that rows can be found in the file. Its column
    `dropped` holds an index into the layout's drops.
    """

    database: duckdb.DuckDBPyConnection
    layout: Layout
    columns: Sequence[Column]  # those that the file has
    headings: dict[str, str]  # by column name, like the next
    spellings: dict[str, Spelling]
    lists: list[str]  # the columns with a list in each row
    unused_headings: list[str]
    rows: int
    dropped_rows: dict[str, int]  # by the reason

    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that the file has. An empty cell is NaN, or None in a column of text."""
        fetched = self.database.execute("FROM cells WHERE dropped IS NULL").fetchnumpy()
        arrays = {}
        for name, kind, *_ in self.columns:
            blank: Any = None if kind == "text" else np.nan
            arrays[name] = np.where(np.ma.getmaskarray(fetched[name]), blank, fetched[name])
        return arrays

    def column(self, expression: str) -> np.ndarray:
        """An SQL expression on `cells`, for every row. Threads may call this together."""
        with self.database.cursor() as cursor:
            return cursor.execute(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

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
    filters: Filters | None = None,
    named_formats: NamedFormats | None = None,
) -> Iterator[Table]:
    """Read a file, or raise an InputError that names the place and the cause.

    `mapping` overrides the usual headings, and messages call that setting `mapping_key`.
    """
    mapping = mapping or {}
    with tempfile.TemporaryDirectory(prefix="edgefed-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": folder,
        }
        scratch = Path(folder)
        file = open_file(path, scratch)
        with duckdb.connect(config=config) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            layout = None
            try:
                layout = named_formats(database, file) if named_formats else None
                layout = layout or _find_layout(database, file, columns, mapping, scratch)
                positions = match_columns(layout, columns, mapping, mapping_key)
                filtered = filter_drops(layout, filters or {})
                layout = replace(layout, drops=[*layout.drops, *filtered.values()])
                found = [column for column in columns if column.name in positions]
                parser = Parser(database, layout, found, positions, time_format, scratch)
                parser.load()
                table = _table(database, parser, found, positions, filtered)
            except duckdb.Error as error:
                advice = (
                    layout.encoding_advice if layout and "unicode" in str(error).lower() else ""
                )
                raise InputError(f"Cannot read {path}: {_cause(error)}{advice}") from None
            _check_rows(table)
            yield table


def _find_layout(
    database: duckdb.DuckDBPyConnection,
    file: File,
    columns: Sequence[Column],
    mapping: ColumnMapping,
    scratch: Path,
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
    return csv_layout(file, columns, mapping, scratch)


def _table(
    database: duckdb.DuckDBPyConnection,
    parser: Parser,
    columns: Sequence[Column],
    positions: dict[str, int],
    filtered: dict[int, Any],
) -> Table:
    layout, dropped = parser.layout, {}
    query = (
        "SELECT dropped, count(*), min(rowid) FROM cells WHERE dropped >= 0 GROUP BY 1 ORDER BY 1"
    )
    for index, count, first_row in database.execute(query).fetchall():
        drop = layout.drops[index]
        if drop.is_fault:
            raise layout.error(first_row, f"{drop.reason}.")
        dropped[drop.reason] = count
    used = {*positions.values(), *parser.day_positions.values(), *filtered}
    return Table(
        database,
        layout,
        columns,
        {name: layout.headings[i] for name, i in positions.items()},
        parser.spellings,
        [name for name, i in positions.items() if layout.types[i].endswith("[]")],
        [heading for i, heading in enumerate(layout.headings) if heading and i not in used],
        parser.rows,
        dropped,
    )


def _check_rows(table: Table) -> None:
    layout = table.layout
    if not table.rows:
        raise InputError(f"{layout.path} has a header but no rows.")
    for name in (column.name for column in table.columns if column.required):
        given = f'"{name}" IS NOT NULL'
        if name in table.lists:
            given += f' AND list_count("{name}") = len("{name}")'
        table.require(name, given, "given in every row")
    # With a column of numbers or times, a second header has already failed to parse.
    if layout.rows_before_data and not table.spellings:
        same = (f'"{name}" = trim({literal(text)})' for name, text in table.headings.items())
        if row := table.first_row("true", " AND ".join(same)):
            raise layout.error(row[0], "the header comes again, as in joined files. Remove it.")


def _cause(error: duckdb.Error) -> str:
    """DuckDB's account of a broken file, without its advice on options that users cannot set."""
    text = re.split(r"Possible |Try |\n\s*file =|\nLINE ", str(error))[0]
    return " ".join(text.split()).split("Error: ", 1)[-1].strip()[:400]
