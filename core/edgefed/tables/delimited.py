"""CSV files, with any separator."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from edgefed.base.errors import InputError
from edgefed.tables.columns import Column, ColumnMapping
from edgefed.tables.files import File
from edgefed.tables.headers import SEPARATORS, find_header
from edgefed.tables.layouts import Drop, Layout, literal, source_sql, trimmed


class CsvLayout(Layout):
    def place(self, index: int) -> str:
        line, _ = next(itertools.islice(self._rows(), index, None))
        return f"line {line}"

    def tidied(self) -> Layout:
        """A copy with even rows and line ends.

        DuckDB's own lenient modes will not do: they drop rows after an unclosed quote.
        """
        width, copy, widest = len(self.headings), self.file.scratch / "tidy.csv", 0
        # Among spaces and with no header, nothing says that a short row lacks its last cells.
        may_pad = self.separator != " " or self.rows_before_data > 0
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            for line, row in self._rows():
                if "".join(row[width:]).strip() or (len(row) < width and not may_pad):
                    above = "header" if self.rows_before_data else "first row"
                    raise InputError(
                        f"{self.path}, line {line}: the row has {len(row)} cells and the {above} "
                        f"{width}. Put quotes around any cell that holds the separator."
                    )
                writer.writerow(row[:width] + [""] * (width - len(row)))
                widest = max(widest, len(row))
        if widest and any(self.headings[widest:]):
            raise InputError(
                f"{self.path}: the header has {width} cells, but no row has more than {widest}, so "
                "the columns cannot be told apart. Put quotes around any heading that holds the "
                "separator, or remove the headings that have no cells."
            )
        return replace(self, scan=_scan(rf"{source_sql(copy)}, new_line = '\n'", ",", 0, width))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """The data rows, each with the number of its first line."""
        assert self.separator
        line = 1
        with self.file.unpacked.open(encoding="utf-8-sig", newline="") as text:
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


def csv_layout(file: File, columns: Sequence[Column], mapping: ColumnMapping) -> Layout:
    separator, before_data, headings = find_header(file, columns, mapping)
    width = len(headings)
    description = "CSV" + f" separated by {SEPARATORS[separator]}" * (width > 1)
    description += f", header in row {before_data}" if before_data else ", no header"
    layout = CsvLayout(
        file,
        description,
        headings,
        ["VARCHAR"] * width,
        _scan(source_sql(file.unpacked), separator, before_data, width),
        drops=[_swallowed_rows(separator, width)],
        separator=separator,
        rows_before_data=before_data,
    )
    # DuckDB takes the first line end for the file's, and would skip too much with a mixture.
    mixed_line_ends = len(set(re.findall(r"\r\n|\r|\n", file.text.rstrip("\r")))) > 1
    return layout.tidied() if mixed_line_ends else layout


def _scan(source: str, separator: str, skipped_rows: int, width: int) -> str:
    names = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    filled = " ".join(f"WHEN {trimmed(f'c{i}')} <> '' THEN true" for i in range(width))
    return (
        f"(FROM read_csv({source}, auto_detect = false, header = false, skip = {skipped_rows}, "
        f"delim = {literal(separator)}, quote = '\"', escape = '\"', columns = {{{names}}}) "
        f"WHERE CASE {filled} ELSE false END)"
    )


def _swallowed_rows(separator: str, width: int) -> Drop:
    """In a file written without quoting, two stray quotes make one cell of the rows between them.

    The sign is a cell of several lines, the first of which has the separators to end its row.
    """

    def separators(text: str) -> str:
        return f"strlen({text}) - strlen(replace({text}, {literal(separator)}, ''))"

    cases = " ".join(
        f"WHEN CASE WHEN contains(c{i}, chr(10)) THEN "
        f"{separators(f'split_part(c{i}, chr(10), 1)')} = {width - 1 - i} "
        f"AND {separators(f'c{i}')} >= {width - 1} END THEN true"
        for i in range(width)
    )
    reason = (
        "a quote opens a cell that runs on over what look like further rows. "
        "Remove the stray quote, or else the line breaks in that cell"
    )
    return Drop(f"CASE {cases} END", reason, is_fault=True)
