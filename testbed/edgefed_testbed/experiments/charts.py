"""The look of every chart, the two usual kinds, and saving one without a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import vl_convert

from edgefed.storage import write_atomically
from edgefed.tables.writer import csv_text
from edgefed_testbed.experiments.intervals import Row

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then Tol's.
PALETTE = [
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#444444"),
    *("#882255", "#999933", "#332288", "#999999"),
]
SHAPES = ["circle", "square", "triangle-up", "diamond", "triangle-down", "cross"]
THEME: dict[str, Any] = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",  # vl-convert carries the first
    "background": "white",
    "view": {"stroke": None, "continuousWidth": 400, "continuousHeight": 260},
    "range": {"category": PALETTE, "symbol": SHAPES},
    "title": {"anchor": "start", "fontSize": 14, "subtitleColor": "#555555", "offset": 10},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#ececec",
        "domainColor": "#888888",
        "tickColor": "#888888",
    },
    "legend": {"labelFontSize": 12, "titleFontWeight": "normal", "labelLimit": 260},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "title": None},
}
MOST_MARKED_POINTS = 15


class Axis(NamedTuple):
    field: str  # a key of the rows, without dots or brackets
    title: str
    log: bool = False


def line_chart(
    rows: Sequence[Row], x: Axis, y: Axis, series: str, order: Sequence[str] | None = None
) -> alt.LayerChart:
    """A line for each value of `series`, in a band from `low` to `high` if the rows have those.

    Colours follow `order`, so a series can keep its colour from one figure to the next.
    """
    ticks = sorted({row[x.field] for row in rows})
    marked = len(ticks) <= MOST_MARKED_POINTS
    present = list(dict.fromkeys(row[series] for row in rows))
    scale, legend = alt.Scale(domain=order or present), alt.Legend(values=present, title=None)
    base = alt.Chart(alt.InlineData(values=_drawable(rows, y))).encode(
        alt.X(f"{x.field}:Q", title=x.title, scale=_scale(x, nice=False)).axis(
            values=ticks if marked else alt.Undefined, grid=False
        ),
        alt.Color(f"{series}:N", scale=scale, legend=legend),
    )
    value = alt.Y(f"{y.field}:Q", title=y.title, scale=_scale(y, nice=not y.log))
    layers = [base.mark_line(strokeWidth=1.8).encode(value)]
    if any(row.get("low") is not None for row in rows):
        band = base.mark_area(opacity=0.14).encode(alt.Y("low:Q", title=y.title), alt.Y2("high:Q"))
        layers.insert(0, band)
    if marked:
        shape = alt.Shape(f"{series}:N", scale=scale, legend=legend)
        layers.append(base.mark_point(filled=True, size=50, opacity=1).encode(value, shape))
    return alt.LayerChart(layer=layers)


def bar_chart(rows: Sequence[Row], value: Axis, series: str) -> alt.LayerChart:
    """A bar for each value of `series`, with a whisker from `low` to `high` if there is one."""
    names = [row[series] for row in rows]
    base = alt.Chart(alt.InlineData(values=list(rows))).encode(
        alt.Y(f"{series}:N", title=None, sort=names).axis(labelLimit=260)
    )
    colour = alt.Color(f"{series}:N", scale=alt.Scale(domain=names), legend=None)
    layers = [base.mark_bar().encode(alt.X(f"{value.field}:Q", title=value.title), colour)]
    if any(row.get("low") is not None for row in rows):
        layers.append(base.mark_rule().encode(alt.X("low:Q", title=value.title), alt.X2("high:Q")))
    return alt.LayerChart(layer=layers, height=alt.Step(26))


def themed(chart: alt.TopLevelMixin) -> dict[str, Any]:
    """The chart's Vega-Lite specification in the project's look."""
    return chart.to_dict(validate=False) | {"config": THEME}


def save_figure(stem: Path, chart: alt.TopLevelMixin, rows: Sequence[Row]) -> None:
    """Write the chart as STEM.pdf and STEM.png, and the rows behind it as STEM.csv."""
    svg = vl_convert.vegalite_to_svg(themed(chart), allowed_base_urls=[])
    write_atomically(Path(f"{stem}.pdf"), vl_convert.svg_to_pdf(svg))
    write_atomically(Path(f"{stem}.png"), vl_convert.svg_to_png(svg, scale=2))
    write_atomically(Path(f"{stem}.csv"), csv_text(rows).encode())


def _scale(axis: Axis, nice: bool) -> alt.Scale:
    return alt.Scale(type="log" if axis.log else "linear", zero=False, nice=nice, padding=8)


def _drawable(rows: Sequence[Row], y: Axis) -> list[Row]:
    """A logarithmic axis has no zero, so a band that reaches it ends under the lowest mean."""
    if not y.log:
        return list(rows)
    positive = [row for row in rows if row[y.field] > 0]
    floor = min((row[y.field] for row in positive), default=1.0) / 2
    return [
        row if row.get("low") is None else row | {"low": max(row["low"], floor)} for row in positive
    ]
