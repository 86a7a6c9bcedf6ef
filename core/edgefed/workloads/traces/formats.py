"""Logs with a fixed grammar: web servers', Squid's and libCacheSim's."""

import itertools
import re

import duckdb
import numpy as np

from edgefed.base.errors import InputError
from edgefed.scenario.trace import Trace
from edgefed.tables.files import File
from edgefed.tables.layouts import Drop, Layout, literal, numbered, source_sql

# On any of the first lines, since a container's log starts with the server's own messages.
_APACHE_LINE = re.compile(
    r"^(?P<site>[\w.-]+:\d+ )?[\w.:%-]+ \S+ \S+ \[\d\d/\w{3}/\d{4}(:\d\d){3} "
    r'(?P<zone>[+-]\d{4})\] "',
    re.MULTILINE,
)
_SIGNATURES = {
    "w3c": re.compile(r"\A(#.*\n)*#Fields:"),
    "squid": re.compile(r"\A\d+\.\d{3} +-?\d+ \S+ \w+/\d{3} \d+ "),
    "apache": _APACHE_LINE,
}
_ORACLE_RECORD = np.dtype([("time", "<u4"), ("id", "<u8"), ("size", "<u4"), ("next", "<i8")])
_WHOLE_LINE = "\x01"  # a separator that logs do not hold
# A log's lines are long. From its usual buffer, each of DuckDB's threads gets under a row group
# at a time, and those are then copied together.
_BUFFER_BYTES = 80 * 10**6


class LineLayout(Layout):
    """A row for each line that is neither empty nor a comment."""

    encoding_advice = ' To read any bytes, set trace.encoding = "latin-1".'

    def place(self, index: int) -> str:
        with self.file.unpacked.open(encoding="utf-8-sig", errors="replace") as lines:
            numbers = (n for n, line in enumerate(lines, 1) if line.strip() and line[0] != "#")
            return f"line {next(itertools.islice(numbers, index, None))}"


def named_layout(trace: Trace, database: duckdb.DuckDBPyConnection, file: File) -> Layout | None:
    """The layout that `trace.format` or the file's signature names, or None for a table."""
    by_position = any(isinstance(heading, int) for _, heading in trace.columns)
    name = trace.format or ("table" if by_position else _recognise(file))
    if name == "oraclegeneral":
        return _oracle_general(database, file)
    if name == "table":
        return None
    return {"apache": _apache, "w3c": _w3c, "squid": _squid}[name](file, trace)


def _recognise(file: File) -> str:
    text = "\n".join(line for line in file.text.splitlines()[:50] if line.strip())
    for name, signature in _SIGNATURES.items():
        if signature.search(text):
            return name
    # oracleGeneral has no magic number, but each record points to a later one or to none.
    records = len(file.head) // _ORACLE_RECORD.itemsize
    ahead = np.frombuffer(file.head, _ORACLE_RECORD, records)["next"]
    never = (ahead == -1) | (ahead == np.iinfo(np.int64).max)
    later = (ahead > np.arange(len(ahead))) & (ahead < 2**40)
    return "oraclegeneral" if len(ahead) and (never | later).all() else "table"


def _apache(file: File, trace: Trace) -> Layout:
    """The common log format, and whatever extends it at the end of the line, as "combined" does.

        192.0.2.1 - - [03/Mar/2031:08:00:00 +0100] "GET /a.png HTTP/1.1" 200 1200
        f0        f1 f2 f3                  f4     f5   f6     f7        f8  f9

    Splitting at spaces is three times as fast as a regular expression. Apache's "vhost_combined"
    puts the site and its port first, and they are then part of the URL.
    """
    first = _APACHE_LINE.search(file.text)
    has_site, usual_zone = (first["site"], first["zone"]) if first else (None, "+0000")
    fields = [*(["site"] if has_site else []), *(f"f{i}" for i in range(10))]
    parts = f"""(SELECT *,
        epoch_us(try_strptime(f3, '[%d/%b/%Y:%H:%M:%S')) / 1e6 AS local_s,
        if(f4 = '{usual_zone}]', {int(usual_zone)}, TRY_CAST(left(f4, 5) AS INTEGER)) AS zone,
        f7 LIKE 'HTTP/%' AS has_protocol,
        -- Requests of HTTP/0.9 name no protocol, so the later fields come one earlier.
        CASE WHEN has_protocol THEN f6 WHEN f6 LIKE '/%"' THEN f6[:-2] END AS url,
        if(has_protocol, f8, f7) AS status,
        if(has_protocol, f9, f8) AS size_text,
        TRY_CAST(size_text AS UBIGINT) AS size
        FROM {_lines(file, trace, " ", fields)})"""
    time_s = "local_s - zone // 100 * 3600 - zone % 100 * 60"
    has_size = "size IS NOT NULL AND NOT contains(size_text, '.') OR size_text = '-'"
    sound = f"""local_s IS NOT NULL AND zone IS NOT NULL AND f5 LIKE '"%'
        AND (url IS NULL OR strlen(status) = 3 AND ({has_size}))"""
    url = "'http://' || site || url" if has_site else "url"
    cells = [_unless_dash("f0"), time_s, "f5[2:]", url, "status", "size::DOUBLE"]
    scan = numbered(cells, parts, f"{sound} AS sound")
    no_url = Drop("c3 IS NULL", "the request is not METHOD URL PROTOCOL")
    name = "an Apache or nginx log"
    drops = [_malformed(name, trace), no_url]
    return _web_layout(file, name, scan, drops)


def _squid(file: File, trace: Trace) -> Layout:
    """Squid's native format: time, duration, client, result/status, bytes, method, URL and more."""
    split = "list_filter(string_split(f0, ' '), lambda field: field <> '')"
    parts = f"(SELECT {split} AS f FROM {_lines(file, trace, _WHOLE_LINE, ['f0'])})"
    time_s, size = "TRY_CAST(f[1] AS DOUBLE)", "TRY_CAST(f[5] AS UBIGINT)::DOUBLE"
    cells = [_unless_dash("f[3]"), time_s, "f[6]", "f[7]", "right(f[4], 3)", size]
    sound = f"len(f) >= 8 AND f[4] LIKE '%/___' AND {time_s} + {size} IS NOT NULL AS sound"
    name, scan = "a Squid log", numbered(cells, parts, sound)
    no_url = Drop("c3 = '-' OR c3 LIKE 'error:%'", "the request names no URL")
    drops = [_malformed(name, trace), no_url]
    return _web_layout(file, name, scan, drops)


def _web_layout(file: File, name: str, scan: str, drops: list[Drop]) -> Layout:
    headings = ["client", "time", "method", "url", "status", "bytes"]
    types = ["DOUBLE" if heading in ("time", "bytes") else "VARCHAR" for heading in headings]
    columns = {"object": "url", "time": "time", "client": "client", "size": "bytes"}
    return LineLayout(file, name, headings, types, scan, drops, columns, has_no_spaces=True)


def _w3c(file: File, trace: Trace) -> Layout:
    """The W3C extended format, as IIS and CloudFront write it. #Fields names the columns."""
    directive = re.search(r"^#Fields:(.*)", file.text.replace("\r", "\n"), re.MULTILINE)
    if not (directive and (fields := directive[1].split())):
        raise InputError(f"{file.path} has no #Fields line, so it is not a W3C log.")
    cells = {name: _unless_dash(f"f[{i + 1}]") for i, name in enumerate(fields)}
    columns = {"client": "c-ip", "size": "sc-bytes", "object": "cs-uri"}
    columns |= {"method": "cs-method", "status": "sc-status"}  # so that one filter suits any log
    if "date" in cells and "time" in cells:
        cells["time"] = f"{cells.pop('date')} || ' ' || {cells['time']}"
        columns["time"] = "time"
    if "cs-uri-stem" in cells and "cs-uri" not in cells:
        # As in Apache's logs, the query is part of the object.
        query = f"coalesce('?' || {cells['cs-uri-query']}, '')" if "cs-uri-query" in cells else "''"
        cells["cs-uri"] = f"{cells['cs-uri-stem']} || {query}"

    # A server writes the directive again when it restarts, perhaps with other fields.
    same_fields = f"regexp_extract_all(f0[9:], '\\S+') = [{', '.join(map(literal, fields))}]"
    changed = "error('the fields change within it. Split it at the line ' || f0)"
    lines = _lines(file, trace, _WHOLE_LINE, ["f0"], f"f0 LIKE '#Fields:%' AND NOT {same_fields}")
    split = "string_split(rtrim(f0), if(contains(f0, chr(9)), chr(9), ' '))"
    parts = f"(SELECT if(f0 LIKE '#%', {changed}, {split}) AS f FROM {lines})"
    name = "a W3C log"
    scan = numbered(list(cells.values()), parts, f"len(f) = {len(fields)} AS sound")
    fixed = {column: heading for column, heading in columns.items() if heading in cells}
    fixed["object"] = "cs-uri"
    drops = [_malformed(name, trace)]
    return LineLayout(file, name, list(cells), ["VARCHAR"] * len(cells), scan, drops, fixed)


def _oracle_general(database: duckdb.DuckDBPyConnection, file: File) -> Layout:
    size_bytes = file.unpacked.stat().st_size
    if not size_bytes or size_bytes % _ORACLE_RECORD.itemsize:
        raise InputError(
            f"{file.path} has {size_bytes:,} bytes, but oracleGeneral holds whole records of "
            f"{_ORACLE_RECORD.itemsize}. Was it cut short?"
        )
    records, headings = np.memmap(file.unpacked, _ORACLE_RECORD, "r"), ["time", "id", "size"]
    database.register("records", {name: np.array(records[name]) for name in headings})
    scan = numbered(['"time"::DOUBLE', "id", "size::DOUBLE"], "records")
    columns = {"time": "time", "object": "id", "size": "size"}
    types = ["DOUBLE", "UBIGINT", "DOUBLE"]
    return Layout(file, "libCacheSim's oracleGeneral", headings, types, scan, fixed_columns=columns)


def _lines(
    file: File, trace: Trace, separator: str, names: list[str], kept_comments: str = "false"
) -> str:
    """A scan of each line's first fields, under these names. Quotes mean nothing."""
    types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
    blank = f"trim(concat({', '.join(names)}), ' ' || chr(9)) = ''"
    return f"""(FROM read_csv({source_sql(file.unpacked)}, auto_detect = false, header = false,
        delim = {literal(separator)}, quote = '', escape = '', null_padding = true,
        buffer_size = {_BUFFER_BYTES}, strict_mode = false,
        encoding = '{trace.encoding}', columns = {{{types}}})
        -- One comparison passes nearly every line: spaces and '#' sort before '$'.
        WHERE {names[0]} >= '$' OR if({names[0]} LIKE '#%', {kept_comments}, NOT {blank}))"""


def _malformed(name: str, trace: Trace) -> Drop:
    reason = f"the line does not have the form of {name}"
    if trace.skip_malformed:
        return Drop("sound IS NOT true", reason)
    fix = "Mend it, or set trace.skip_malformed = true to leave such lines out"
    return Drop("sound IS NOT true", f"{reason}. {fix}", is_fault=True)


def _unless_dash(cell: str) -> str:
    return f"nullif({cell}, '-')"
