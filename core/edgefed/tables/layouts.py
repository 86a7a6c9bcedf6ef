"""How a file is laid out, and the SQL that scans it into the columns c0, c1 and so on."""

import csv
import glob
import gzip
import io
import itertools
import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import duckdb

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping
from edgefed.tables.headers import SEPARATORS, find_header

HEAD_BYTES = 1 << 16
MAX_COLUMNS = 1_000


@dataclass(frozen=True)
class Layout:
    path: Path
    format: str
    gzipped: bool
    headings: list[str]
    types: list[str]  # DuckDB's
    scan: str  # a table expression
    separator: str | None = None
    rows_before_data: int = 0

    @property
    def description(self) -> str:
        text = "gzipped " * self.gzipped + self.format
        if self.separator and len(self.headings) > 1:
            text += f" separated by {SEPARATORS[self.separator]}"
        if self.separator:
            header = self.rows_before_data
            text += f", header in row {header}" if header else ", no header"
        return text

    def place(self, index: int) -> str:
        """Where a user finds the data row with this index. Empty rows have no index."""
        if self.separator is None:
            return f"record {index + 1}"
        line, _ = next(itertools.islice(self._rows(), index, None))
        return f"line {line}"

    def error(self, index: int, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.place(index)}: {cause}")

    def tidied(self, scratch: Path) -> "Layout":
        """The layout of a copy with even rows and line ends, for a file that DuckDB refuses.

        DuckDB's own lenient modes will not do: they drop rows after an unclosed quote.
        """
        width, copy = len(self.headings), scratch / "tidy.csv"
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            for line, row in self._rows():
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{self.path}, line {line}: the row has {len(row)} cells and the header "
                        f"{width}. Put quotes around any cell that holds the separator."
                    )
                writer.writerow(row[:width] + [""] * (width - len(row)))
        return replace(self, scan=_csv_scan(rf"{_source(copy)}, new_line = '\n'", ",", 0, width))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The data rows of a CSV file, each with the number of its first line."""
        assert self.separator
        line = 1
        with io.TextIOWrapper(_open(self.path, self.gzipped), "utf-8-sig", newline="") as text:
            rows = csv.reader(text, delimiter=self.separator, strict=True)
            try:
                for number, row in enumerate(rows):
                    if number >= self.rows_before_data and "".join(row).strip(" "):
                        yield line, row
                    line = rows.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}: {error}. Is a quote in that row left open?"
                ) from None
            except UnicodeDecodeError:
                raise InputError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"Cannot read {self.path}: {error}.") from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def find_layout(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    columns: Sequence[Column],
    mapping: ColumnMapping,
    scratch: Path,
) -> Layout:
    """Tell the format from the file's first bytes, whatever its name."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Name a file.")
        with path.open("rb") as file:
            gzipped = file.read(2) == b"\x1f\x8b"
        with _open(path, gzipped) as file:
            head = file.read(HEAD_BYTES)
            if head.startswith(b"PAR1") and gzipped:  # Parquet is read from its end
                file.seek(0)
                with (scratch / "table").open("wb") as copy:
                    shutil.copyfileobj(file, copy)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None

    if head.startswith(b"PAR1"):
        scan = f"read_parquet({_source(scratch / 'table' if gzipped else path)})"
        described = database.execute(f"DESCRIBE FROM {scan}").fetchall()
        _check_width(path, described)
        headings, types = [row[0] for row in described], [row[1] for row in described]
        return Layout(path, "Parquet", gzipped, headings, types, _numbered(scan, len(types)))
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or a zip archive. Save the table as CSV.")
    # The head may end inside a character. The scan checks the encoding.
    text = head.decode("utf-8-sig", "replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text, Parquet or gzip. Save it as CSV in UTF-8.")
    if not text.strip():
        raise InputError(f"{path} is empty.")
    source = f"{_source(path)}, compression = '{'gzip' if gzipped else 'none'}'"
    if "".join(text[:1000].split()).startswith(('{"', '[{"')):
        keys, scan = _json_scan(database, path, source)
        return Layout(path, "JSON Lines", gzipped, keys, ["VARCHAR"] * len(keys), scan)

    separator, before_data, headings = find_header(text, columns, mapping)
    _check_width(path, headings)
    scan = _csv_scan(source, separator, before_data, len(headings))
    types = ["VARCHAR"] * len(headings)
    layout = Layout(path, "CSV", gzipped, headings, types, scan, separator, before_data)
    # DuckDB takes the first line end for the file's, and would skip too much with a mixture.
    mixed_line_ends = len(set(re.findall(r"\r\n|\r|\n", text.rstrip("\r")))) > 1
    return layout.tidied(scratch) if mixed_line_ends else layout


def _json_scan(
    database: duckdb.DuckDBPyConnection, path: Path, source: str
) -> tuple[list[str], str]:
    """The keys of every record, and a scan. DuckDB's own detection reads only a sample."""
    shapes = f"SELECT DISTINCT json_keys(json) AS keys FROM read_json_objects({source})"
    query = f"SELECT DISTINCT unnest(keys) FROM ({shapes}) LIMIT {MAX_COLUMNS + 1}"
    found = database.execute(query).fetchall()
    _check_width(path, found)
    keys = sorted(key for (key,) in found if key)
    # DuckDB's names ignore case. Twins stay among the headings, so a wanted one is refused.
    scanned = list({key.lower(): key for key in keys}.values())
    # As text, values are parsed like those of a CSV file.
    as_text = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in scanned)
    scan = _numbered(f"read_json({source}, records = true, columns = {{{as_text}}})", len(scanned))
    return [*scanned, *(key for key in keys if key not in scanned)], scan


def _csv_scan(source: str, separator: str, skipped_rows: int, width: int) -> str:
    names = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    return (
        f"read_csv({source}, auto_detect = false, header = false, skip = {skipped_rows}, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', columns = {{{names}}})"
    )


def _open(path: Path, gzipped: bool) -> IO[Any]:
    opener: Any = gzip.open if gzipped else open
    file: IO[Any] = opener(path, "rb")
    return file


def _source(path: Path) -> str:
    # DuckDB would take [ and * as a pattern, and a folder named key=value as a column.
    return f"{literal(glob.escape(str(path.resolve())))}, hive_partitioning = false"


def _check_width(path: Path, headings: Sequence[object]) -> None:
    if len(headings) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS:,} columns. Remove those not needed.")


def _numbered(scan: str, width: int) -> str:
    return f"{scan} AS file({', '.join(f'c{i}' for i in range(width))})"
