"""Keeping only the rows that have certain values."""

from collections.abc import Mapping, Sequence

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest
from edgefed.tables.columns import Column, candidates, listed
from edgefed.tables.files import literal
from edgefed.tables.layouts import Drop, Layout, trimmed

# The values to keep, by a heading or by a position from 1.
Filters = Mapping[str, Sequence[str]]

# So that one scenario filters the logs of different servers.
_ALIASES = {"method": ["cs-method"], "status": ["sc-status"]}


def filter_drops(layout: Layout, filters: Filters) -> dict[int, Drop]:
    """What each filter drops, by its column's position. Letter case does not matter."""
    drops = {}
    for key, values in filters.items():
        column = Column(key, "text", _ALIASES.get(key, ()))
        by_position = {key: int(key)} if key.isdecimal() else {}
        positions = candidates(column, layout.headings, by_position)
        if len(positions) != 1 or layout.types[positions[0]].endswith("[]"):
            raise InputError(
                f"{layout.path} has no single column {key!r} to filter on."
                f"{suggest(key, layout.headings)} Its headings are {listed(layout.headings)}."
            )
        cell = f"c{positions[0]}::VARCHAR"
        # A spreadsheet may have saved 200 as 200.0.
        wanted = ", ".join(literal(value.lower() + end) for value in values for end in ("", ".0"))
        drops[positions[0]] = Drop(
            f"coalesce(lower({trimmed(cell)}), '') NOT IN ({wanted})",
            f"'{layout.headings[positions[0]]}' is not {' or '.join(values)}",
        )
    return drops
