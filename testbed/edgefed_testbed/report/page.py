"""What a page holds. It is all data: page.js draws it, and never reads text as markup."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from typing import Any, Literal

from edgefed_testbed.theme import THEME

Spec = dict[str, Any]  # Vega-Lite
Tone = Literal["plain", "good", "bad"]

LATER = "This appears when the evaluation ends."


@dataclass
class Tile:
    label: str
    value: str
    note: str = ""
    tone: Tone = "plain"


@dataclass
class Card:
    title: str
    note: str = ""
    chart: Spec | None = None
    table: Sequence[Sequence[str]] = ()  # the first row holds the headings
    code: str = ""
    columns: int = 6  # of the twelve across the page


@dataclass
class Section:
    title: str
    cards: list[Card]


@dataclass
class Page:
    title: str
    subtitle: str = ""
    status: str = ""
    tiles: list[Tile] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # shown above the tiles

    def to_json(self) -> str:
        page = _plain(self) | {"version": 1, "theme": THEME}
        # With no "<", no text can end the script element that carries this.
        return json.dumps(page, separators=(",", ":")).replace("<", r"\u003c")


def scenario_card(toml: str, columns: int) -> Card:
    """Files are shown by name alone, since a page is made to be passed on."""
    return Card("Scenario", code=re.sub(r'= "/[^"\n]*/', '= ".../', toml), columns=columns)


def _plain(value: Any) -> Any:
    """JSON's types only, and six digits, which is more than a chart can show."""
    if isinstance(value, float):
        return float(f"{value:.6g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return _plain(vars(value)) if is_dataclass(value) else value
