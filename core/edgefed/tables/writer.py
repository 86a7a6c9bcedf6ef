"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")


def write_csv(
    file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]], *, header: bool = True
) -> None:
    """Write rows to a file opened with ``newline=""``. Pass numbers as numbers, not as text."""
    writer = csv.writer(file, lineterminator="\n")
    if header:
        writer.writerow(map(_inert, columns))
    writer.writerows(map(_inert, row) for row in rows)


def csv_text(
    rows: Sequence[Mapping[str, Any]], columns: Sequence[str] | None = None, *, header: bool = True
) -> str:
    """The rows as CSV. The columns default to every key, in order of first appearance."""
    if columns is None:
        columns = list(dict.fromkeys(key for row in rows for key in row))
    text = io.StringIO()
    write_csv(text, columns, ([row.get(key) for key in columns] for row in rows), header=header)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The csv module would leave a lone carriage return unquoted, and it would start a row.
    text = cell.replace("\r", "\n")
    # A leading apostrophe is how spreadsheets mark text that they must not evaluate.
    return f"'{text}" if _FORMULA.match(cell) else text
