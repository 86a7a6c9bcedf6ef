"""Pieces of Vega-Lite that several charts share. Plain dicts: Altair is slow to import."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from edgefed_testbed.report.page import Spec
from edgefed_testbed.theme import AMBER, BLUE, COST_TITLE, GREEN, NAME_LIMIT_PX, ORANGE, PINK, SKY

DIVERGING = [ORANGE, "#f4f4f2", BLUE]
HEIGHT = 250
CEILING_OVER_CURVES = 2.0  # a learning chart's top, over the cost at which its dearest curve ends
SERVED_COLOURS = {
    "own cache": GREEN,
    "shared": SKY,
    "joined": PINK,
    "offloaded": AMBER,
    "computed": "#6b7480",
}
TOP_LEGEND = {"orient": "top", "title": None, "offset": 8}


def chart(rows: Iterable[Mapping[str, Any]], *layers: Spec, **properties: Any) -> Spec:
    return {"data": {"values": list(rows)}, "layer": list(layers), "height": HEIGHT} | properties


def layer(kind: str, style: Spec | None = None, **encoding: Any) -> Spec:
    return {"mark": {"type": kind} | (style or {}), "encoding": encoding}


def quantity(field: str, title: str | None = None, **more: Any) -> Spec:
    return {"field": field, "type": "quantitative", "title": title} | more


def tooltip(**formats: str) -> list[Spec]:
    """The named fields, each with its number format, or "" for text."""
    return [
        {"field": field, "type": "quantitative", "format": form} if form else {"field": field}
        for field, form in formats.items()
    ]


def round_axis(first: float, last: float) -> Spec:
    axis = {"format": "d", "grid": False, "tickCount": max(1, min(10, int(last - first)))}
    return quantity("round", "Round", scale={"domain": [first, last], "nice": False}, axis=axis)


def node_axis(nodes: int) -> Spec:
    labelled = list(range(0, nodes, 1 if nodes <= 16 else 5 * -(-nodes // 80)))
    axis = {"labelAngle": 0, "values": labelled, "ticks": False, "labelPadding": 5}
    scale = {"domain": list(range(nodes))}
    return {"field": "node", "type": "ordinal", "title": "Node", "scale": scale, "axis": axis}


def name_axis(field: str, names: Iterable[str]) -> Spec:
    axis = {"ticks": False, "domain": False, "labelPadding": 6, "labelLimit": NAME_LIMIT_PX}
    return {"field": field, "type": "nominal", "title": None, "sort": list(names), "axis": axis}


def learning_chart(
    curves: list[dict[str, Any]], levels: list[dict[str, Any]], policies: list[str], rounds: int
) -> tuple[Spec, str]:
    """Rows of policy, round and cost as lines, and rows of policy and cost as level dashes.

    Also returns a sentence on whatever is too dear to draw without flattening the curves.
    """
    ends = {row["policy"]: row["cost"] for row in curves}
    ceiling = CEILING_OVER_CURVES * max(ends.values(), default=0.0) or math.inf
    dear = [f"{row['policy']} ({row['cost']:.3g})" for row in levels if row["cost"] > ceiling]
    if peak := max((row["cost"] for row in curves if row["cost"] > ceiling), default=None):
        dear.append(f"training (up to {peak:.3g})")
    levels = [row for row in levels if row["cost"] <= ceiling]
    policies = [name for name in policies if name in {*ends, *(row["policy"] for row in levels)}]
    costs = [min(row["cost"], ceiling) for row in curves + levels if row["cost"] >= 0]
    wide = bool(costs) and 0 < 10 * min(costs) < max(costs)
    scale: Spec = {"type": "log", "nice": False, "padding": 12} if wide else {"zero": False}
    if peak:
        scale["domainMax"] = ceiling
    shared = {
        "y": quantity("cost", COST_TITLE, scale=scale, axis={"format": ".3~r", "tickCount": 6}),
        "color": {"field": "policy", "scale": {"domain": policies}, "legend": {"title": None}},
    }
    line = layer(
        "line",
        {"strokeWidth": 2.2, "point": {"size": 16, "clip": bool(peak)}, "clip": bool(peak)},
        **shared,
        x=round_axis(1, max(rounds, 2)),
        tooltip=tooltip(policy="", round="d", cost=".4~r"),
    )
    dashes = {"strokeDash": [5, 4], "strokeWidth": 1.6}
    level = layer("rule", dashes, **shared, tooltip=tooltip(policy="", cost=".4~r"))
    drawn = chart(curves, *[level | {"data": {"values": levels}}] * bool(levels), line)
    return drawn, f" Above the top: {', '.join(dear)}." if dear else ""


def stack(
    kind: str, colours: Mapping[str, str], part: str, value: Spec, across: Spec, along: str = "y"
) -> Spec:
    """Parts stacked in the order of `colours`."""
    scale = {"domain": list(colours), "range": list(colours.values())}
    stacked = layer(
        kind,
        color={"field": part, "scale": scale, "legend": TOP_LEGEND | {"symbolType": "square"}},
        order={"field": "place"},
        tooltip=tooltip(**{across["field"]: "", part: "", value["field"]: ".3~r"}),
    )
    stacked["encoding"] |= {along: value, "x" if along == "y" else "y": across}
    place = f"indexof({list(colours)}, datum.{part})"
    return stacked | {"transform": [{"calculate": place, "as": "place"}]}


def served_rows(rates: Mapping[str, Any], **labels: Any) -> list[dict[str, Any]]:
    """The five ways to serve a request, from a row of measures. The shares sum to one."""
    shares = [rates[f"{way}_rate"] for way in ("own_hit", "shared", "joined", "offloaded")]
    shares.append(max(rates["miss_rate"] - shares[2] - shares[3], 0.0))
    return [
        labels | {"served": way, "share": float(share)}
        for way, share in zip(SERVED_COLOURS, shares, strict=True)
    ]


def served_stack(kind: str, across: Spec, along: str = "y") -> Spec:
    share = quantity(
        "share", "Share of requested kinds", axis={"format": "%"}, scale={"domain": [0, 1]}
    )
    return stack(kind, SERVED_COLOURS, "served", share, across, along)
