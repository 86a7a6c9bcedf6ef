"""How a file is laid out, and the SQL that scans it into the columns c0, c1 and so on."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from edgefed.base.errors import InputError
from edgefed.tables.files import File

MAX_COLUMNS = 1_000


class Drop(NamedTuple):
    """Rows that are left out and counted, or else a fault for which the file is refused."""

    condition: str  # SQL on the scan
    reason: str
    is_fault: bool = False


@dataclass(frozen=True)
class Layout:
    file: File
    format: str
    headings: list[str]
    types: list[str]  # DuckDB's
    scan: str  # a table expression, with no empty rows
    drops: Sequence[Drop] = ()
    fixed_columns: Mapping[str, str] = field(default_factory=dict)  # a named format's headings
    nested_from: int | None = None  # the headings from here on are paths into JSON objects
    separator: str | None = None  # of a CSV file, like the next
    rows_before_data: int = 0
    has_no_spaces: bool = False  # in any cell, so that none needs trimming

    encoding_advice: ClassVar[str] = ""  # for a file that is not UTF-8

    def __post_init__(self) -> None:
        if len(self.headings) > MAX_COLUMNS:
            raise InputError(f"{self.path} has over {MAX_COLUMNS:,} columns. Remove some.")

    @property
    def path(self) -> Path:
        return self.file.path

    def holds_lists(self, position: int) -> bool:
        return self.types[position].endswith("[]")

    def place(self, index: int) -> str:
        """Where a user finds the data row with this index. Empty rows have no index."""
        return f"record {index + 1}"

    def error(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.place(index)}: {cause}")

    def tidied(self) -> "Layout | None":
        """The layout of a copy that DuckDB can read, if it refuses the file and one can be made."""
        return None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def source_sql(path: Path, *, is_text: bool = True) -> str:
    """The first arguments of one of DuckDB's read functions."""
    # DuckDB would take [ and * as a pattern, a folder named key=value as a column, and the
    # name's ending for a compression.
    source = f"{literal(glob.escape(str(path.resolve())))}, hive_partitioning = false"
    return source + ", compression = 'none'" * is_text


def numbered(expressions: Sequence[str], source: str, *more: str) -> str:
    """A scan whose columns c0, c1 and so on are these expressions."""
    columns = [f"{expression} AS c{i}" for i, expression in enumerate(expressions)]
    return f"(SELECT {', '.join([*columns, *more])} FROM {source})"


def trimmed(cell: str) -> str:
    # trim() is several times slower than looking for something to trim.
    return f"CASE WHEN {cell} LIKE ' %' OR {cell} LIKE '% ' THEN trim({cell}) ELSE {cell} END"
