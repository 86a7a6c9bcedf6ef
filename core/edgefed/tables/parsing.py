"""From a file's text to typed cells, with each column in the one spelling that fits it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from edgefed.tables import spellings
from edgefed.tables.columns import Column, fold
from edgefed.tables.layouts import Layout, trimmed
from edgefed.tables.spellings import BLANKS, ISO_TIME, PLAIN_NUMBER, Spelling

_EXPECTED = {
    "number": "a number",
    "limit": "a number",
    "whole": "a whole number",
    "time": "a date or a number",
}
_CLOCK = r"^\s*\d\d?:"


class Parser:
    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        layout: Layout,
        columns: Sequence[Column],
        positions: Mapping[str, int],
        time_format: str | None,
        scratch: Path,
    ) -> None:
        self.layout, self.rows = layout, 0
        self.spellings: dict[str, Spelling] = {}
        self.day_positions: dict[str, int] = {}  # for a column that holds only times of day
        self._database, self._columns, self._positions = database, columns, positions
        self._time_format, self._scratch = time_format, scratch

    def load(self) -> None:
        """Create the DuckDB table `cells`, or raise an InputError at the first unreadable one."""
        parsed = [column for column in self._columns if column.kind != "text"]
        self._find_days()
        self.spellings = {column.name: self._plain_spelling(column) for column in parsed}
        # Most files are plain and take one scan. With semicolons, even 1.234 is in doubt.
        if self.layout.separator == ";" or not self._parses_plainly():
            self._load_raw()
            for column in parsed:
                self.spellings[column.name] = self._find_spelling(column, parsed)
            self._parse("raw")
            self._database.execute("DROP TABLE raw")

    def _parses_plainly(self) -> bool:
        try:
            self._parse(self._rows())
        except duckdb.Error:
            return False
        return True

    def _load_raw(self) -> None:
        try:
            self._database.execute(f"CREATE TABLE raw AS FROM {self._rows()}")
        except duckdb.Error:
            if not (tidied := self.layout.tidied(self._scratch)):
                raise
            self.layout = tidied
            self._find_days()  # there was no example to go by
            self._database.execute(f"CREATE TABLE raw AS FROM {self._rows()}")

    def _parse(self, source: str) -> None:
        # In two steps, as DuckDB would otherwise parse a cell again for each check of it.
        values: list[str] = []
        checked = ["dropped"]
        for column in self._columns:
            name = f'"{column.name}"'
            position = self._positions[column.name]
            if self.layout.types[position].endswith("[]"):
                checked.append(f"c{position}::VARCHAR[] AS {name}")
                continue
            if column.kind == "text":
                checked.append(f"nullif({trimmed(self._cell(column))}, '') AS {name}")
                continue
            value = f"parsed_{len(values)}"
            values.append(f"{self._value(column, self.spellings[column.name])} AS {value}")
            checked.append(
                f"CASE WHEN {self._sound(column, value)} THEN {value} "
                f"WHEN {self._written(column)} THEN error('unreadable') END AS {name}"
            )
        parsed = f"SELECT {', '.join(['*', *values])} FROM {source}"
        query = f"CREATE TABLE cells AS SELECT {', '.join(checked)} FROM ({parsed})"
        [(self.rows,)] = self._database.execute(query).fetchall()

    def _rows(self) -> str:
        """The scan, with the index of the first drop that applies to each row."""
        cases = [f"WHEN {drop.condition} THEN {i}" for i, drop in enumerate(self.layout.drops)]
        dropped = f"CASE {' '.join(cases)} END" if cases else "NULL"
        return f"(SELECT *, {dropped}::SMALLINT AS dropped FROM {self.layout.scan})"

    def _cell(self, column: Column) -> str:
        """The column as text."""
        cell = f"c{self._positions[column.name]}::VARCHAR"
        if (day := self.day_positions.get(column.name)) is not None:
            clock_only = f"regexp_matches({cell}, '{_CLOCK}')"
            return f"if({clock_only}, c{day} || ' ' || trim({cell}), {cell})"
        return cell

    def _find_days(self) -> None:
        """Logs often keep the day and the time of day apart."""
        headings = [fold(heading) for heading in self.layout.headings]
        for column in self._columns if "date" in headings else ():
            if column.kind == "time" and re.match(_CLOCK, self._example(column)):
                self.day_positions[column.name] = headings.index("date")

    def _written(self, column: Column) -> str:
        return f"dropped IS NULL AND trim({self._cell(column)}) NOT IN {BLANKS}"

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
        if column.kind == "limit":
            return f"NOT isnan({value})"
        return f"isfinite({value})" + f" AND {value} = floor({value})" * (column.kind == "whole")

    def _example(self, column: Column) -> str:
        query = f"SELECT {self._cell(column)} FROM {self._rows()} WHERE {self._written(column)}"
        try:
            row = self._database.execute(f"{query} LIMIT 1").fetchone()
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
        return self._database.execute(query).fetchone()

    def _first_misfit(self, column: Column, spelling: Spelling) -> tuple[Any, ...] | None:
        sound = self._sound(column, spelling.of(self._cell(column)))
        condition = f"{self._written(column)} AND ({sound}) IS NOT true"
        return self._first(f"rowid, {self._cell(column)}", condition)

    def _find_spelling(self, column: Column, others: Sequence[Column]) -> Spelling:
        """The one spelling that fits the whole column. Never a guess between two that differ."""
        heading, cell = self.layout.headings[self._positions[column.name]], self._cell(column)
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
            fix = ""
            if column.kind == "time" and self._time_format:
                expected = f"a date as {self._time_format}"
            elif column.kind == "time" and index == 0:
                fix = " Give the column's time_format."
            expected += " written like those above it" * (index > 0)
            raise self.layout.error(
                index, f"'{heading}' is {text!r:.80}, which is not {expected}.{fix}"
            )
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
            harmless = f"(SELECT arg_min({gap}, rowid) FROM raw WHERE dropped IS NULL)"
            fix = "Write dates as in 2024-01-31, or give their time_format."
        if row := self._first(
            f"rowid, {cell}",
            f"dropped IS NULL AND isfinite({gap}) AND abs({gap} - {harmless}) > 1e-6",
        ):
            raise self.layout.error(
                row[0],
                f"'{heading}' is {row[1]!r:.80}, which is ambiguous: the column could hold "
                f"{one.name} or {other.name}. {fix}",
            )
        return one._replace(name="numbers" if one in numbers else "dates")
