"""Finding the separator and the header in the first rows of a CSV file."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping, candidates, listed
from edgefed.tables.files import File

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
MAX_TITLE_ROWS = 50

_NUMBER = re.compile(r"[\d.]+")


class _Row(NamedTuple):
    separator: str
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_header(
    file: File, columns: Sequence[Column], mapping: ColumnMapping
) -> tuple[str, int, list[str]]:
    """The separator, number and cells of the row that names the most wanted columns.

    What is above it is a title. The number is 0 if the mapping says that there is no header.
    """
    text = file.text
    rows = [row for separator in SEPARATORS for row in _first_rows(text, separator) if row.filled]
    rows = rows or [_Row(",", 1, [text[:40].strip()])]
    if positions := [given for given in mapping.values() if isinstance(given, int)]:
        first, *below = _headerless_rows(rows, max(positions))
        if below and _is_header(first, below, columns):
            raise InputError(
                f"{file.path}: columns are given by position, but the first row looks like a "
                f"header: {listed(first.cells)}. Give the headings instead, or remove that row."
            )
        return first.separator, 0, [f"column {i + 1}" for i in range(len(first.cells))]

    def merit(row: _Row) -> tuple[int, ...]:
        width = len(row.cells)
        named = [column for column in columns if candidates(column, row.cells, mapping)]
        is_title = row.separator == " " and len(named) * 2 <= width
        if named and (is_title or _is_data(row, rows)):
            named = []  # it only happens to hold a column's name
        required = sum(column.required for column in named)
        return required, len(named), row.separator != " ", 0 if named else width, -row.number

    return max(rows, key=merit)


def _headerless_rows(rows: Sequence[_Row], least_width: int) -> list[_Row]:
    """The rows as split by the separator that suits them best."""

    def merit(split: list[_Row]) -> tuple[int, ...]:
        first = split[0]
        # The last row of the head may be cut short.
        is_even = len({row.filled for row in split[:-1] or split}) == 1
        splits = len(first.cells) > 1 and (first.separator != " " or is_even)
        return len(first.cells) >= least_width, splits, first.separator != " ", len(first.cells)

    groups = itertools.groupby(rows, lambda row: row.separator)
    return max((list(split) for _, split in groups), key=merit)


def _is_header(first: _Row, below: Sequence[_Row], columns: Sequence[Column]) -> bool:
    """Whether it has a word above numbers, or a usual heading that is not a value below."""
    for i, cell in enumerate(first.cells):
        values = [row.cells[i] for row in below if len(row.cells) > i]
        above_numbers = len(values) > 1 and all(map(_NUMBER.fullmatch, values))
        is_usual = any(candidates(column, [cell], {}) for column in columns)
        is_word = cell[:1].isalpha() and cell.upper() not in ("NA", "N/A", "NULL", "NONE", "NAN")
        if is_word and (above_numbers or (is_usual and cell not in values)):
            return True
    return False


def _is_data(row: _Row, rows: Sequence[_Row]) -> bool:
    """Whether it follows a row as full as itself, and holds a number or a value that recurs."""
    alike = [each for each in rows if (each.separator, each.filled) == (row.separator, row.filled)]
    if alike[0] is row:
        return False
    others = [each.cells for each in alike if each.cells != row.cells]
    return any(
        _NUMBER.fullmatch(cell) or any(cells[i : i + 1] == [cell] for cells in others)
        for i, cell in enumerate(row.cells)
        if cell
    )


def _first_rows(text: str, separator: str) -> list[_Row]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return [
        _Row(separator, number, [cell.strip() for cell in cells])
        for number, cells in enumerate(itertools.islice(rows, MAX_TITLE_ROWS + 1), 1)
    ]
