"""The one reader of users' tables: CSV, TSV, JSON Lines or Parquet, gzipped or not."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping, match_columns
from edgefed.tables.layouts import Layout, find_layout
from edgefed.tables.parsing import Parser
from edgefed.tables.spellings import Spelling

__all__ = ["Column", "Table", "open_table"]

MEMORY_LIMIT = "1GB"  # past it, DuckDB spills to the temporary folder


@dataclass(frozen=True)
class Table:
    """A file's wanted columns, parsed into the DuckDB table `cells`, in the file's order.

    Text is trimmed. Numbers are doubles, and so are times: dates become seconds since 1970.
    """

    database: duckdb.DuckDBPyConnection
    layout: Layout
    columns: Sequence[Column]  # those that the file has
    headings: dict[str, str]  # by column name, like the next
    spellings: dict[str, Spelling]
    unused_headings: list[str]
    rows: int

    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that the file has. An empty cell is NaN, or None in a column of text."""
        fetched = self.database.execute("FROM cells").fetchnumpy()
        arrays = {}
        for name, kind, *_ in self.columns:
            blank: Any = None if kind == "text" else np.nan
            arrays[name] = np.where(np.ma.getmaskarray(fetched[name]), blank, fetched[name])
        return arrays

    def column(self, expression: str) -> np.ndarray:
        """An SQL expression on `cells`, for every row. Threads may call this together."""
        with self.database.cursor() as cursor:
            return cursor.execute(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def require(self, name: str, condition: str, expected: str) -> None:
        """Refuse the first row in which an SQL condition on `cells` is false."""
        query = f'SELECT rowid, "{name}" FROM cells WHERE NOT ({condition}) ORDER BY rowid LIMIT 1'
        if row := self.database.execute(query).fetchone():
            shown = "empty" if row[1] is None else f"{row[1]!r:.80}".removesuffix(".0")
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
) -> Iterator[Table]:
    """Read a file, or raise an InputError that names the place and the cause.

    `mapping` overrides the usual headings, and messages call that setting `mapping_key`.
    """
    with tempfile.TemporaryDirectory(prefix="edgefed-") as scratch:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": scratch,
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            try:
                layout = find_layout(database, path, columns, mapping or {}, Path(scratch))
                positions = match_columns(
                    str(path), columns, layout.headings, mapping or {}, mapping_key
                )
                table = _load(database, layout, columns, positions, time_format, Path(scratch))
            except duckdb.Error as error:
                raise InputError(f"Cannot read {path}: {_cause(error)}") from None
            yield table


def _load(
    database: duckdb.DuckDBPyConnection,
    layout: Layout,
    columns: Sequence[Column],
    positions: dict[str, int],
    time_format: str | None,
    scratch: Path,
) -> Table:
    columns = [column for column in columns if column.name in positions]
    parser = Parser(database, layout, columns, positions, time_format, scratch)
    parser.load()
    if not parser.rows:
        raise InputError(f"{layout.path} has a header but no rows.")
    headings = {name: layout.headings[i] for name, i in positions.items()}
    used = {*positions.values(), *parser.day_positions.values()}
    unused = [heading for i, heading in enumerate(layout.headings) if heading and i not in used]
    table = Table(database, layout, columns, headings, parser.spellings, unused, parser.rows)
    for column in columns:
        if column.required:
            table.require(column.name, f'"{column.name}" IS NOT NULL', "given in every row")
    # With a column of numbers or times, a second header has already failed to parse.
    if layout.rows_before_data and not parser.spellings:
        _refuse_second_header(table)
    return table


def _refuse_second_header(table: Table) -> None:
    same = " AND ".join(f'"{name}" = trim(?)' for name in table.headings)
    query = f"SELECT rowid FROM cells WHERE {same} ORDER BY rowid LIMIT 1"
    if row := table.database.execute(query, list(table.headings.values())).fetchone():
        raise table.layout.error(row[0], "the header comes again, as in joined files. Remove it.")


def _cause(error: duckdb.Error) -> str:
    """DuckDB's account of a broken file, without its advice on options that users cannot set."""
    text = re.split(r"Possible |Try |\n\s*file =|\nLINE ", str(error))[0]
    return " ".join(text.split()).split("Error: ", 1)[-1].strip()[:400]
