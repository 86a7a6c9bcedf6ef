"""The columns that a reader wants, and how they are found among a file's headings."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest
from edgefed.tables.layouts import Drop, Layout, literal, trimmed

# A wanted column's heading in the file, or its position from 1 in a file with no header.
ColumnMapping = Mapping[str, str | int]


class Column(NamedTuple):
    name: str
    kind: Literal["text", "number", "limit", "whole", "time"]  # a limit may be infinite
    aliases: tuple[str, ...] = ()  # other usual headings; case, spaces and punctuation are ignored
    required: bool = False  # must exist and have a value in every row
    may_be_list: bool = False
    last_resorts: tuple[tuple[str, ...], ...] = ()  # further aliases, tried group by group


@lru_cache(maxsize=4096)
def fold(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def candidates(column: Column, headings: Sequence[str], mapping: ColumnMapping) -> list[int]:
    """The positions of the headings that could mean this column."""
    given = mapping.get(column.name)
    if isinstance(given, int):
        return [given - 1] if 1 <= given <= len(headings) else []
    if given is not None:
        return [i for i, heading in enumerate(headings) if given and fold(heading) == fold(given)]
    taken = {fold(heading) for heading in mapping.values() if isinstance(heading, str)}
    for names in ([column.name], column.aliases, *column.last_resorts):
        usual = set(map(fold, names)) - taken
        if positions := [i for i, heading in enumerate(headings) if fold(heading) in usual]:
            return positions
    return []


def listed(headings: Sequence[str]) -> str:
    shown = ", ".join(repr(heading[:40]) for heading in headings[:12])
    return f"{shown} and more" if len(headings) > 12 else shown


def find_column(
    layout: Layout, column: Column, mapping: ColumnMapping, mapping_key: str | None = None
) -> int | None:
    """The column's position, if the file has it. `mapping_key` is the setting for `mapping`."""
    path, headings, name = layout.path, layout.headings, column.name
    if layout.fixed_columns:  # nothing is guessed from a named format's headings
        mapping = {name: "", **layout.fixed_columns, **mapping}
    unnested = headings[: layout.nested_from]
    found = candidates(column, unnested, mapping) or candidates(column, headings, mapping)
    or_map = f", or set {mapping_key}.{name}" if mapping_key else ""
    if len(found) > 1:
        raise InputError(
            f"{path}: both {headings[found[0]]!r} and {headings[found[1]]!r} could be the {name} "
            f"column. Rename one{or_map}."
        )
    if found and layout.holds_lists(found[0]) and not column.may_be_list:
        raise InputError(
            f"{path}: {headings[found[0]]!r} holds lists, but a row has one {name}. "
            f"Rename it{or_map}."
        )
    if not found and (given := mapping.get(name)):
        raise InputError(
            f"{path} has no column {given!r} for the {name}.{suggest(str(given), headings)} "
            f"Its headings are {listed(headings)}."
        )
    if not found and column.required:
        usual = " or ".join(map(repr, [name, *column.aliases[:3]]))
        no_header = f" If it has no header, give the column's position from 1, as in {mapping_key}"
        raise InputError(
            f"{path} has no {name} column: its headings are {listed(headings)}. "
            f"Give it a header row that names {usual}{or_map}."
            + (f"{no_header}.{name}=1." if mapping_key and layout.separator else "")
        )
    return found[0] if found else None


def filter_drop(layout: Layout, key: str, values: Sequence[str]) -> tuple[int, Drop]:
    """The column that a heading or position names, and its rows with none of the values."""
    heading = int(key) if key.isdecimal() else layout.fixed_columns.get(key, key)
    position = find_column(layout, Column("filter", "text", required=True), {"filter": heading})
    assert position is not None
    # A spreadsheet may have saved 200 as 200.0.
    wanted = ", ".join(literal(value.lower() + end) for value in values for end in ("", ".0"))
    return position, Drop(
        f"coalesce(lower({trimmed(f'c{position}::VARCHAR')}), '') NOT IN ({wanted})",
        f"'{layout.headings[position]}' is not {' or '.join(values)}",
    )
