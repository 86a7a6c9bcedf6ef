"""The one reader of users' tables: CSV, TSV, JSON Lines or Parquet, gzipped or not."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from edgefed.errors import InputError
from edgefed.tables import spellings
from edgefed.tables.columns import Column, ColumnMapping, fold, match_columns
from edgefed.tables.layouts import Layout, find_layout
from edgefed.tables.spellings import BLANKS, ISO_TIME, PLAIN_NUMBER, Spelling

__all__ = ["Column", "Table", "open_table"]

MEMORY_LIMIT = "1GB"  # past it, DuckDB spills to the temporary folder

_EXPECTED = {"number": "a number", "whole": "a whole number", "time": "a date or a number"}


class Table:
    """A file's wanted columns, parsed into the DuckDB table `cells`, in the file's order.

    Text is trimmed. Numbers are doubles, and so are times: dates become seconds since 1970.
    """

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        layout: Layout,
        columns: Sequence[Column],
        positions: dict[str, int],
        time_format: str | None,
        scratch: Path,
    ) -> None:
        self.database, self.layout = database, layout
        self.headings = {name: layout.headings[i] for name, i in positions.items()}
        self.spellings: dict[str, Spelling] = {}
        self._columns = [column for column in columns if column.name in positions]
        self._positions, self._time_format, self._scratch = positions, time_format, scratch
        self.rows = 0
        self._load()

    def arrays(self) -> dict[str, np.ndarray]:
        """The columns that the file has. An empty cell is NaN, or None in a column of text."""
        fetched = self.database.execute("FROM cells").fetchnumpy()
        arrays = {}
        for name, kind, *_ in self._columns:
            blank: Any = None if kind == "text" else np.nan
            arrays[name] = np.where(np.ma.getmaskarray(fetched[name]), blank, fetched[name])
        return arrays

    def column(self, expression: str) -> np.ndarray:
        """An SQL expression on `cells`, for every row. Threads may call this together."""
        with self.database.cursor() as cursor:
            return cursor.execute(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def error(self, index: int, cause: str) -> InputError:
        """An error that says where the row with this index is in the file."""
        return InputError(f"{self.layout.path}, {self.layout.place(index)}: {cause}")

    def require(self, name: str, condition: str, expected: str) -> None:
        """Refuse the first row in which an SQL condition on `cells` is false."""
        query = f'SELECT rowid, "{name}" FROM cells WHERE NOT ({condition}) ORDER BY rowid LIMIT 1'
        if row := self.database.execute(query).fetchone():
            shown = "empty" if row[1] is None else f"{row[1]!r:.80}".removesuffix(".0")
            raise self.error(row[0], f"'{self.headings[name]}' is {shown}. It must be {expected}.")

    def _load(self) -> None:
        parsed = [column for column in self._columns if column.kind != "text"]
        # Most files are plain and take one scan. With semicolons, even 1.234 is in doubt.
        self.spellings = {column.name: self._plain_spelling(column) for column in parsed}
        if self.layout.separator == ";" or not self._parses_plainly():
            self._load_raw()
            for column in parsed:
                self.spellings[column.name] = self._find_spelling(column, parsed)
            self._parse("raw")
            self.database.execute("DROP TABLE raw")
        if not self.rows:
            raise InputError(f"{self.layout.path} has a header but no rows.")
        for column in self._columns:
            if column.required:
                self.require(column.name, f'"{column.name}" IS NOT NULL', "given in every row")

    def _parses_plainly(self) -> bool:
        try:
            self._parse(self._filled())
        except duckdb.Error:
            return False
        return True

    def _load_raw(self) -> None:
        try:
            self.database.execute(f"CREATE TABLE raw AS FROM {self._filled()}")
        except duckdb.Error:
            if self.layout.separator is None:
                raise
            self.layout = self.layout.tidied(self._scratch)
            self.database.execute(f"CREATE TABLE raw AS FROM {self._filled()}")

    def _parse(self, source: str) -> None:
        # In two steps, as DuckDB would otherwise parse a cell again for each check of it.
        values: list[str] = []
        checked = []
        for column in self._columns:
            name = f'"{column.name}"'
            if column.kind == "text":
                checked.append(f"nullif({_trimmed(self._cell(column))}, '') AS {name}")
                continue
            value = f"parsed_{len(values)}"
            values.append(f"{self._value(column, self.spellings[column.name])} AS {value}")
            checked.append(
                f"CASE WHEN {self._sound(column, value)} THEN {value} "
                f"WHEN {self._written(column)} THEN error('unreadable') END AS {name}"
            )
        parsed = f"SELECT {', '.join(['*', *values])} FROM {source}"
        query = f"CREATE TABLE cells AS SELECT {', '.join(checked)} FROM ({parsed})"
        [(self.rows,)] = self.database.execute(query).fetchall()

    def _filled(self) -> str:
        """The file without its empty rows."""
        if self.layout.separator is None:
            return self.layout.scan
        cells = " ".join(
            f"WHEN {_trimmed(f'c{i}')} <> '' THEN true" for i in range(len(self.layout.types))
        )
        return f"(FROM {self.layout.scan} WHERE CASE {cells} ELSE false END)"

    def _cell(self, column: Column) -> str:
        """The column as text."""
        cell = f"c{self._positions[column.name]}::VARCHAR"
        if column.kind == "time":
            # Logs often keep the day and the time of day apart.
            for i, heading in enumerate(self.layout.headings):
                if fold(heading) == "date" and i != self._positions[column.name]:
                    clock_only = rf"regexp_matches({cell}, '^\s*\d\d?:')"
                    return f"if({clock_only}, c{i} || ' ' || trim({cell}), {cell})"
        return cell

    def _written(self, column: Column) -> str:
        return f"trim({self._cell(column)}) NOT IN {BLANKS}"

    def _value(self, column: Column, spelling: Spelling) -> str:
        position = self._positions[column.name]
        stored_as = self.layout.types[position]
        if spelling == PLAIN_NUMBER and re.fullmatch(r"\w*INT\w*|DOUBLE", stored_as):
            return spelling.of(f"c{position}")
        if spelling == ISO_TIME and stored_as.startswith("TIMESTAMP"):
            return f"epoch(c{position})"
        return spelling.of(self._cell(column))

    @staticmethod
    def _sound(column: Column, value: str) -> str:
        return f"isfinite({value})" + f" AND {value} = floor({value})" * (column.kind == "whole")

    def _example(self, column: Column) -> str:
        query = f"SELECT {self._cell(column)} FROM {self.layout.scan} WHERE {self._written(column)}"
        try:
            row = self.database.execute(f"{query} LIMIT 1").fetchone()
        except duckdb.Error:
            return ""  # the full scan will say what is wrong
        return row[0] if row else ""

    def _plain_spelling(self, column: Column) -> Spelling:
        if column.kind != "time":
            return PLAIN_NUMBER
        if self._time_format:
            return spellings.given_time(self._time_format)
        return ISO_TIME if re.match(r"\s*\d{4}-", self._example(column)) else PLAIN_NUMBER

    def _first(self, what: str, condition: str) -> tuple[Any, ...] | None:
        query = f"SELECT {what} FROM raw WHERE {condition} ORDER BY rowid LIMIT 1"
        return self.database.execute(query).fetchone()

    def _first_misfit(self, column: Column, spelling: Spelling) -> tuple[Any, ...] | None:
        sound = self._sound(column, spelling.of(self._cell(column)))
        condition = f"{self._written(column)} AND ({sound}) IS NOT true"
        return self._first(f"rowid, {self._cell(column)}", condition)

    def _find_spelling(self, column: Column, others: Sequence[Column]) -> Spelling:
        """The one spelling that fits the whole column. Never a guess between two that differ."""
        heading, cell = self.headings[column.name], self._cell(column)
        numbers = choices = spellings.number_spellings(self.layout.separator)
        if column.kind == "time" and self._time_format:
            choices = [self.spellings[column.name]]
        elif column.kind == "time":
            choices = numbers + spellings.date_spellings(self._example(column))
        misfits = {choice: self._first_misfit(column, choice) for choice in choices}
        fitting = [choice for choice in choices if misfits[choice] is None]
        if not fitting:
            index, text = max(filter(None, misfits.values()))
            expected = _EXPECTED[column.kind]
            if column.kind == "time" and self._time_format:
                expected = f"a date as {self._time_format}"
            like = " written like those above it" * (index > 0)
            raise self.error(index, f"'{heading}' is {text!r:.80}, which is not {expected}{like}.")
        if fitting == numbers:  # the other columns may show which mark the file uses
            fitting = [
                choice
                for choice in numbers
                if not any(
                    self._first_misfit(each, choice) for each in others if each.kind != "time"
                )
            ] or numbers
        if len(fitting) == 1:
            return fitting[0]

        one, other = fitting[:2]
        gap, fix = f"{one.of(cell)} - {other.of(cell)}", "Write numbers as in 1234.5."
        harmless = "0"
        if one not in numbers:  # only the intervals between times matter
            harmless = f"(SELECT arg_min({gap}, rowid) FROM raw)"
            fix = "Write dates as in 2024-01-31, or give their format."
        if row := self._first(f"rowid, {cell}", f"abs({gap} - {harmless}) > 1e-6"):
            raise self.error(
                row[0],
                f"'{heading}' is {row[1]!r:.80}, which is ambiguous: the column could hold "
                f"{one.name} or {other.name}. {fix}",
            )
        return one._replace(name="numbers" if one in numbers else "dates")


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
                found = match_columns(
                    str(path), columns, layout.headings, mapping or {}, mapping_key
                )
                table = Table(database, layout, columns, found, time_format, Path(scratch))
            except duckdb.Error as error:
                raise InputError(f"Cannot read {path}: {_cause(error)}") from None
            yield table


def _trimmed(cell: str) -> str:
    # trim() is several times slower than looking for something to trim.
    return f"CASE WHEN {cell} LIKE ' %' OR {cell} LIKE '% ' THEN trim({cell}) ELSE {cell} END"


def _cause(error: duckdb.Error) -> str:
    """DuckDB's account of a broken file, without its advice on options that users cannot set."""
    text = re.split(r"Possible |Try |\n\s*file =|\nLINE ", str(error))[0]
    return " ".join(text.split()).split("Error: ", 1)[-1].strip()[:400]
