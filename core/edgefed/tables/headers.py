"""Finding the separator and the header in the first rows of a CSV file."""

import csv
import io
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from edgefed.tables.columns import Column, ColumnMapping, candidates

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
MAX_TITLE_ROWS = 50


class _Row(NamedTuple):
    separator: str
    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def find_header(
    text: str, columns: Sequence[Column], mapping: ColumnMapping
) -> tuple[str, int, list[str]]:
    """The separator, number and cells of the row that names the most wanted columns.

    What is above it is a title. The number is 0 if the mapping says that there is no header.
    """
    rows = [row for separator in SEPARATORS for row in _first_rows(text, separator) if row.filled]
    rows = rows or [_Row(",", 1, [text[:40].strip()])]
    if positions := [given for given in mapping.values() if isinstance(given, int)]:
        first = [row for row in rows if row.number == rows[0].number]
        wide = [row for row in first if len(row.cells) >= max(positions)] or first
        separator, _, cells = max(wide, key=lambda row: (row.separator != " ", len(row.cells)))
        return separator, 0, [f"column {i + 1}" for i in range(len(cells))]

    def merit(row: _Row) -> tuple[int, ...]:
        width = len(row.cells)
        named = [column for column in columns if candidates(column, row.cells, mapping)]
        is_title = row.separator == " " and len(named) * 2 <= width
        if named and (is_title or _is_data(row, rows)):
            named = []  # it only happens to hold a column's name
        required = sum(column.required for column in named)
        return required, len(named), row.separator != " ", 0 if named else width, -row.number

    return max(rows, key=merit)


def _is_data(row: _Row, rows: Sequence[_Row]) -> bool:
    """Whether it follows a row as full as itself, and holds a number or a value that recurs."""
    alike = [each for each in rows if (each.separator, each.filled) == (row.separator, row.filled)]
    if alike[0] is row:
        return False
    others = [each.cells for each in alike if each.cells != row.cells]
    return any(
        re.fullmatch(r"[\d.]+", cell) or any(cells[i : i + 1] == [cell] for cells in others)
        for i, cell in enumerate(row.cells)
        if cell
    )


def _first_rows(text: str, separator: str) -> list[_Row]:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return [
        _Row(separator, number, [cell.strip() for cell in cells])
        for number, cells in enumerate(itertools.islice(rows, MAX_TITLE_ROWS + 1), 1)
    ]
