"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def csv_text(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows as CSV, with a column for every key, in order of first appearance."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return columns_csv_text({key: [row.get(key) for row in rows] for key in keys})


def columns_csv_text(columns: Mapping[str, Sequence[Any]]) -> str:
    """Columns by their headings as CSV. Pass numbers as numbers, not as text."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows(zip(*map(_inert_column, columns.values()), strict=True))
    return text.getvalue()


def _inert_column(cells: Sequence[Any]) -> Sequence[Any]:
    """Each distinct text is looked at once, and most columns are left as they are."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    if all(_inert(text) == text for text in texts):
        return cells
    return [_inert(cell) if isinstance(cell, str) else cell for cell in cells]


def _inert(cell: str) -> str:
    # The csv module would leave a lone carriage return unquoted, and it would start a row.
    text = cell.replace("\r", "\n")
    # A leading apostrophe is how spreadsheets mark text that they must not evaluate.
    return f"'{text}" if _FORMULA.match(cell) else text
