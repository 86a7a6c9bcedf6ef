"""Files of records that name their own keys: JSON and Parquet."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from edgefed.base.errors import InputError
from edgefed.tables.files import File
from edgefed.tables.layouts import MAX_COLUMNS, Layout, literal, numbered, source_sql

NESTING_SAMPLE_RECORDS = 1_000
MAX_DEPTH = 8

_EACH = None  # the step in a path that goes to each item of a list
_Path = tuple[str | None, ...]


def parquet_layout(database: duckdb.DuckDBPyConnection, file: File) -> Layout:
    scan = f"read_parquet({source_sql(file.unpacked, is_text=False)})"
    described = database.execute(f"DESCRIBE FROM {scan}").fetchall()
    headings, types = [row[0] for row in described], [row[1] for row in described]
    scan = numbered([f"#{i + 1}" for i in range(len(types))], scan)
    return Layout(file, "Parquet", headings, types, scan)


def json_layout(database: duckdb.DuckDBPyConnection, file: File) -> Layout:
    """A column for each key of any record, and for each nested key of the first records."""
    source = source_sql(file.unpacked)
    records = f"read_json_objects({source})"
    # DuckDB's own detection of keys reads only a sample.
    shapes = f"SELECT DISTINCT json_keys(json) AS keys FROM {records}"
    query = f"SELECT DISTINCT unnest(keys) FROM ({shapes}) LIMIT {MAX_COLUMNS + 1}"
    keys = sorted(key for (key,) in database.execute(query).fetchall() if key)
    if not 0 < len(keys) < MAX_COLUMNS:
        raise InputError(f"{file.path} must hold objects, with under {MAX_COLUMNS:,} keys in all.")

    query = f"SELECT json(json) FROM {records} LIMIT {NESTING_SAMPLE_RECORDS}"
    sample = database.execute(query).fetchall()
    try:
        leaves = dict.fromkeys(path for (text,) in sample for path in _leaves(json.loads(text)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file.path} is not valid JSON: {error}.") from None
    inner = [path for path in leaves if len(path) > 1 and path[0] in keys]
    containers = {path[0] for path in inner}
    # A key that holds a list in some records is one column, whatever the others hold.
    inner = [path for path in inner if (*path, _EACH) not in leaves]
    paths: list[_Path] = [(key,) for key in keys if key not in containers]
    paths += sorted(inner, key=lambda path: path[1:] != (_EACH,))[: MAX_COLUMNS - len(paths)]

    # DuckDB's names ignore case, so it reads one key of each set of twins. All stay among the
    # headings, which makes a wanted one ambiguous. As text, values are parsed like a CSV file's.
    read = {key.lower(): key for key in keys}
    types = ", ".join(
        f"{literal(k)}: '{'JSON' if k in containers else 'VARCHAR'}'" for k in read.values()
    )
    place = {folded: f"#{i + 1}" for i, folded in enumerate(read)}
    cells = [_extract(place[str(path[0]).lower()], path[1:]) for path in paths]
    return Layout(
        file,
        "JSON Lines",
        [".".join(filter(None, path)) for path in paths],
        ["VARCHAR[]" if _EACH in path else "VARCHAR" for path in paths],
        numbered(cells, f"read_json({source}, records = true, columns = {{{types}}})"),
        nested_from=sum(path[1:] in ((), (_EACH,)) for path in paths),
    )


def _leaves(value: Any, path: _Path = ()) -> Iterator[_Path]:
    """The path to every plain value, leaving out keys that a JSON path cannot spell."""
    if isinstance(value, dict) and len(path) < MAX_DEPTH:
        for key, item in value.items():
            if key and not (path and {*'"\\*'} & {*key}):
                yield from _leaves(item, (*path, key))
    elif isinstance(value, list) and len(path) < MAX_DEPTH:
        for item in value:
            yield from _leaves(item, (*path, _EACH))
    elif value is not None:
        yield path


def _extract(cell: str, steps: _Path) -> str:
    if not steps:
        return cell

    def spelt(steps: _Path) -> str:
        return literal("$" + "".join("[*]" if step is _EACH else f'."{step}"' for step in steps))

    values = f"json_extract_string({cell}, {spelt(steps)})"
    if _EACH in steps[:-1] or steps[-1] is not _EACH:
        return values
    lone_value = f"[json_extract_string({cell}, {spelt(steps[:-1])})]"
    return f"if(json_type({cell}, {spelt(steps[:-1])}) = 'ARRAY', {values}, {lone_value})"
