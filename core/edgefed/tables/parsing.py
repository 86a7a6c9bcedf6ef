"""From a file's text to typed cells, with each column in the one spelling that fits it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import duckdb

from edgefed.tables import spellings
from edgefed.tables.columns import Column
from edgefed.tables.layouts import Layout, trimmed
from edgefed.tables.spellings import BLANKS, ISO_TIME, PLAIN_NUMBER, Spelling

_EXPECTED = {"whole": "a whole number", "time": "a date or a number"}


class Parser:
    """`sources` gives each column's position in the file, and its SQL on the layout's scan."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        layout: Layout,
        sources: Mapping[Column, tuple[int, str]],
        time_format: str | None,
    ) -> None:
        self._database, self._layout, self._sources = database, layout, sources
        self._time_format, self._rows = time_format, self._scan(layout)
        self._parsed = [column for column in sources if column.kind != "text"]

    def load(self) -> dict[str, Spelling]:
        """Create the DuckDB table `cells`, or raise an InputError at the first unreadable cell."""
        # Most files are plain and take one scan. With semicolons, even 1.234 is in doubt.
        if self._layout.separator != ";":
            with suppress(duckdb.Error):
                return self._parse({each: self._plain_spelling(each) for each in self._parsed})
        try:
            self._database.execute(f"CREATE TABLE raw AS FROM {self._rows}")
        except duckdb.Error:
            if not (tidied := self._layout.tidied()):
                raise
            self._database.execute(f"CREATE TABLE raw AS FROM {self._scan(tidied)}")
        self._rows = "raw"
        found = self._parse({column: self._find_spelling(column) for column in self._parsed})
        self._database.execute("DROP TABLE raw")
        return found

    def _scan(self, layout: Layout) -> str:
        """The wanted columns, and the index of the first drop that applies to each row."""
        cases = [f"WHEN {drop.condition} THEN {i}" for i, drop in enumerate(layout.drops)]
        dropped = f"CASE {' '.join(cases)} END" if cases else "NULL"
        named = ", ".join(f'{sql} AS "{each.name}"' for each, (_, sql) in self._sources.items())
        return f"(SELECT {named}, {dropped}::SMALLINT AS dropped FROM {layout.scan})"

    def _parse(self, spelt: Mapping[Column, Spelling]) -> dict[str, Spelling]:
        # In two steps, as DuckDB would otherwise parse a cell again for each check of it.
        values, checked = ["*"], ["dropped"]
        for column, (position, _) in self._sources.items():
            if self._layout.holds_lists(position):
                sql = f'"{column.name}"::VARCHAR[]'
            elif column.kind == "text":
                text = _text(column) if self._layout.has_no_spaces else trimmed(_text(column))
                sql = f"nullif({text}, '')"
            else:
                value = f"parsed_{len(values)}"
                values.append(f"{self._value(column, spelt[column])} AS {value}")
                sql = f"""CASE WHEN {_is_sound(column, value)} THEN {value}
                    WHEN {_is_written(column)} THEN error('unreadable') END"""
            checked.append(f'{sql} AS "{column.name}"')
        parsed = f"SELECT {', '.join(values)} FROM {self._rows}"
        self._database.execute(f"CREATE TABLE cells AS SELECT {', '.join(checked)} FROM ({parsed})")
        return {column.name: spelling for column, spelling in spelt.items()}

    def _value(self, column: Column, spelling: Spelling) -> str:
        """Numbers and times that the file stores as such need not pass through text."""
        stored_as = self._layout.types[self._sources[column][0]]
        if spelling == PLAIN_NUMBER and re.fullmatch(r"\w*INT\w*|DOUBLE", stored_as):
            return spelling.of(f'"{column.name}"')
        if spelling == ISO_TIME and stored_as.startswith("TIMESTAMP"):
            return f'epoch("{column.name}")'
        return spelling.of(_text(column))

    def _example(self, column: Column) -> str:
        query = f"SELECT {_text(column)} FROM {self._rows} WHERE {_is_written(column)} LIMIT 1"
        return (self._database.execute(query).fetchone() or [""])[0]

    def _plain_spelling(self, column: Column) -> Spelling:
        if column.kind != "time":
            return PLAIN_NUMBER
        if self._time_format:
            return spellings.given_time(self._time_format)
        return ISO_TIME if re.match(r"\s*\d{4}-", self._example(column)) else PLAIN_NUMBER

    def _first(self, column: Column, condition: str) -> tuple[Any, ...] | None:
        """The index and text of the column's first cell that meets the condition."""
        where = f"{_is_written(column)} AND {condition}"
        query = f"SELECT rowid, {_text(column)} FROM raw WHERE {where} ORDER BY rowid LIMIT 1"
        return self._database.execute(query).fetchone()

    def _first_misfit(self, column: Column, spelling: Spelling) -> tuple[Any, ...] | None:
        return self._first(column, f"({_is_sound(column, spelling.of(_text(column)))}) IS NOT true")

    def _refusal(self, column: Column, index: int, text: str, fault: str) -> Exception:
        heading = self._layout.headings[self._sources[column][0]]
        return self._layout.error(index, f"'{heading}' is {text!r:.80}, which is {fault}")

    def _find_spelling(self, column: Column) -> Spelling:
        """The one spelling that fits the whole column. Never a guess between two that differ."""
        numbers = choices = spellings.number_spellings(self._layout.separator)
        expected, fix = _EXPECTED.get(column.kind, "a number"), ""
        if column.kind == "time" and self._time_format:
            choices, expected = [self._plain_spelling(column)], f"a date as {self._time_format}"
        elif column.kind == "time":
            choices = numbers + spellings.date_spellings(self._example(column))
            fix = " Give the column's time_format."
        misfits = {choice: self._first_misfit(column, choice) for choice in choices}
        fitting = [choice for choice in choices if misfits[choice] is None]
        if not fitting:
            index, text = max(filter(None, misfits.values()))
            ending = " written like those above it." if index else f".{fix}"
            raise self._refusal(column, index, text, f"not {expected}{ending}")
        if fitting == numbers:  # the other columns may show which decimal mark the file uses
            others = [each for each in self._parsed if each.kind != "time"]
            fit_all = [s for s in numbers if not any(self._first_misfit(c, s) for c in others)]
            fitting = fit_all or numbers
        if len(fitting) == 1:
            return fitting[0]

        one, other = fitting[:2]
        gap = f"{one.of(_text(column))} - {other.of(_text(column))}"
        harmless, fix = "0", "Write numbers as in 1234.5."
        if one not in numbers:  # only the intervals between times matter
            harmless = f"(SELECT arg_min({gap}, rowid) FROM raw WHERE dropped IS NULL)"
            fix = "Write dates as in 2024-01-31, or give their time_format."
        if row := self._first(column, f"isfinite({gap}) AND abs({gap} - {harmless}) > 1e-6"):
            fault = f"ambiguous: the column could hold {one.name} or {other.name}. {fix}"
            raise self._refusal(column, row[0], row[1], fault)
        return one._replace(name="numbers" if one in numbers else "dates")


def _text(column: Column) -> str:
    return f'"{column.name}"::VARCHAR'


def _is_written(column: Column) -> str:
    return f"dropped IS NULL AND trim({_text(column)}) NOT IN {BLANKS}"


def _is_sound(column: Column, value: str) -> str:
    if column.kind == "limit":
        return f"NOT isnan({value})"
    return f"isfinite({value})" + f" AND {value} = floor({value})" * (column.kind == "whole")
