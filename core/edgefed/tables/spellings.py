"""The ways that people write numbers and times, each as SQL from text to a DOUBLE or NULL."""

from datetime import datetime
from typing import NamedTuple

from edgefed.tables.layouts import literal

# What logs and spreadsheets put in a cell that has no number or time.
BLANKS = "('', '-', 'NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'None', 'NaN', 'nan')"

_GROUPS = " '\u00a0\u202f\u2019"
_CLOCKS = [" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ""]
_NAMED_MONTHS = [
    *(f"%d{gap}{month}{gap}" for gap in " -/" for month in ("%b", "%B")),
    *(f"{weekday}{month} %d " for month in ("%b", "%B") for weekday in ("", "%a ", "%A ")),
    "%a %d %b ",
    "%A %d %B ",
]
_OTHER_TIMES = [
    "%d/%b/%Y:%H:%M:%S %z",  # web servers' common log format
    "%d/%b/%Y:%H:%M:%S",
    "%a %d %b %Y %H:%M:%S %z",
    "%a %d %b %Y %H:%M:%S GMT",
    "%a %b %d %H:%M:%S %Y",
    "%Y-%m-%d %H:%M:%S %z",
    "%Y%m%dT%H%M%S",
    "%Y%m%dT%H%M%SZ",
]


class Spelling(NamedTuple):
    name: str
    sql: str  # with {} for the cell

    def of(self, cell: str) -> str:
        return self.sql.replace("{}", cell)


PLAIN_NUMBER = Spelling("numbers", "TRY_CAST({} AS DOUBLE)")
ISO_TIME = Spelling("ISO dates", "epoch(TRY_CAST({} AS TIMESTAMPTZ))")


def number_spellings(separator: str | None) -> list[Spelling]:
    # Points group thousands only where commas are free to mark decimals.
    points = "." * (separator not in (",", None))
    return [
        _number("numbers with a decimal point", ".", _GROUPS + ","),
        _number("numbers with a decimal comma", ",", _GROUPS + points),
    ]


def date_spellings(example: str) -> list[Spelling]:
    """Day first and month first. Both take every spelling that leaves no doubt."""
    return [
        _date("day-first dates", "%d", "%m", example),
        _date("month-first dates", "%m", "%d", example),
    ]


def given_time(strptime_format: str) -> Spelling:
    return Spelling(
        f"dates as {strptime_format}",
        f"epoch(try_strptime(trim({{}}), {literal(strptime_format)}))",
    )


def _number(name: str, decimal: str, groups: str) -> Spelling:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)"
    pattern = literal(rf"[+-]?{whole}([{decimal}]\d*)?([eE][+-]?\d+)?|(?i:inf)")
    cell = "replace(trim({}), '\u2212', '-')"
    digits = f"translate({cell}, {literal(decimal + groups)}, '.')"
    return Spelling(
        name,
        f"CASE WHEN regexp_full_match({cell}, {pattern}) THEN TRY_CAST({digits} AS DOUBLE) END",
    )


def _date(name: str, first: str, second: str, example: str) -> Spelling:
    starts = [f"{first}{gap}{second}{gap}" for gap in "/.-"] + _NAMED_MONTHS
    dates = [start + year for start in starts for year in ("%y", "%Y")]
    dates += [f"%Y{gap}%m{gap}%d" for gap in "-/."]
    formats = [date + clock for date in dates for clock in _CLOCKS] + _OTHER_TIMES
    # Formats are tried in turn for every cell, so those that fit an example go first.
    formats.sort(key=lambda each: not _fits(example.strip("[] ").replace(",", ""), each))
    cell = "trim(translate({}, '\u00a0\u202f,', '  '), '[] ')"
    parsed = f"epoch(try_strptime({cell}, [{', '.join(map(literal, formats))}]))"
    # Read as ISO, 01-08-95 would be a day of the year 1.
    return Spelling(
        name,
        rf"coalesce(CASE WHEN regexp_matches({{}}, '^\s*\d{{4}}-') THEN {ISO_TIME.sql} END, "
        f"nullif(greatest({parsed}, -3e9), -3e9))",
    )


def _fits(text: str, strptime_format: str) -> bool:
    try:
        datetime.strptime(text, strptime_format)
    except ValueError:
        return False
    return True
