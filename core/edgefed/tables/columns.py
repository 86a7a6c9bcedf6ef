"""The columns that a reader wants, and how they are found among a file's headings."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest
from edgefed.tables.layouts import Layout

# A wanted column's heading in the file, or its position from 1 in a file with no header.
ColumnMapping = Mapping[str, str | int]


class Column(NamedTuple):
    name: str
    kind: Literal["text", "number", "limit", "whole", "time"]  # a limit may be infinite
    aliases: Sequence[str] = ()  # other usual headings; case, spaces and punctuation are ignored
    required: bool = False  # must exist and have a value in every row
    may_be_list: bool = False
    last_resorts: Sequence[Sequence[str]] = ()  # further aliases, tried group by group


@lru_cache(maxsize=4096)
def fold(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def candidates(column: Column, headings: Sequence[str], mapping: ColumnMapping) -> list[int]:
    """The positions of the headings that could mean this column."""
    given = mapping.get(column.name)
    if isinstance(given, int):
        return [given - 1] if 1 <= given <= len(headings) else []
    folded = [fold(heading) for heading in headings]
    if given is not None:
        return [i for i, heading in enumerate(folded) if given and heading == fold(given)]
    taken = {fold(heading) for heading in mapping.values() if isinstance(heading, str)}
    for names in ([column.name], column.aliases, *column.last_resorts):
        usual = set(map(fold, names)) - taken
        if positions := [i for i, heading in enumerate(folded) if heading in usual]:
            return positions
    return []


def listed(headings: Sequence[str]) -> str:
    return ", ".join(repr(heading[:40]) for heading in headings[:12]) + " and more" * (
        len(headings) > 12
    )


def match_columns(
    layout: Layout, columns: Sequence[Column], mapping: ColumnMapping, mapping_key: str | None
) -> dict[str, int]:
    """Each wanted column's position in the file. `mapping_key` is the setting for `mapping`."""
    source, headings, found = layout.path, layout.headings, {}
    if layout.fixed_columns:  # nothing is guessed from a named format's headings
        mapping = {column.name: "" for column in columns} | {**layout.fixed_columns, **mapping}
    for column in columns:
        positions = candidates(column, headings[: layout.nested_from], mapping)
        positions, given = (
            positions or candidates(column, headings, mapping),
            mapping.get(column.name),
        )
        or_map = f", or set {mapping_key}.{column.name}" if mapping_key else ""
        if len(positions) == 1:
            if layout.types[positions[0]].endswith("[]") and not column.may_be_list:
                raise InputError(
                    f"{source}: {headings[positions[0]]!r} holds lists, but a row has one "
                    f"{column.name}. Rename it{or_map}."
                )
            found[column.name] = positions[0]
        elif positions:
            first, second = (headings[i] for i in positions[:2])
            raise InputError(
                f"{source}: both {first!r} and {second!r} could be the {column.name} column. "
                f"Rename one{or_map}."
            )
        elif given:
            raise InputError(
                f"{source} has no column {given!r} for the {column.name}."
                f"{suggest(str(given), headings)} Its headings are {listed(headings)}."
            )
        elif column.required:
            no_header = ""
            if mapping_key and layout.separator:
                no_header = (
                    " If it has no header, give the column's position from 1, as in "
                    f"{mapping_key}.{column.name}=1."
                )
            usual = " or ".join(map(repr, [column.name, *column.aliases[:3]]))
            raise InputError(
                f"{source} has no {column.name} column: its headings are {listed(headings)}. "
                f"Give it a header row that names {usual}{or_map}.{no_header}"
            )
    return found
