"""The usual kinds of chart, and saving one without a network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import altair as alt
import vl_convert

from edgefed.base.storage import write_atomically
from edgefed.tables.writer import csv_text
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.theme import NAME_LIMIT_PX, THEME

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
    scale = alt.Scale(domain=order or present)
    legend = alt.Legend(values=present, title=None, symbolOpacity=1)
    # Reversed, so that the first series is drawn on top.
    base = alt.Chart(alt.InlineData(values=_drawable(rows, y)[::-1])).encode(
        alt.X(f"{x.field}:Q", title=x.title, scale=_scale(x, nice=False)).axis(
            values=ticks if marked else alt.Undefined, grid=False
        ),
        alt.Color(f"{series}:N", scale=scale, legend=legend),
    )
    value = alt.Y(f"{y.field}:Q", title=y.title, scale=_scale(y, nice=not y.log))
    if y.log:
        value = value.axis(values=_log_ticks([row[y.field] for row in rows]), format="~g")
    layers = [base.mark_line(strokeWidth=1.8).encode(value)]
    if any(row.get("low") is not None for row in rows):
        band = base.mark_area(opacity=0.14).encode(alt.Y("low:Q", title=y.title), alt.Y2("high:Q"))
        layers.insert(0, band)
    if marked:
        shape = alt.Shape(f"{series}:N", scale=scale, legend=legend)
        layers.append(base.mark_point(size=70, strokeWidth=1.6, opacity=1).encode(value, shape))
    return alt.LayerChart(layer=layers)


def bar_chart(rows: Sequence[Row], value: Axis, series: str) -> alt.LayerChart:
    """A bar for each value of `series`, with a whisker from `low` to `high` if there is one."""
    names = [row[series] for row in rows]
    base = alt.Chart(alt.InlineData(values=list(rows))).encode(
        alt.Y(f"{series}:N", title=None, sort=names).axis(labelLimit=NAME_LIMIT_PX)
    )
    colour = alt.Color(f"{series}:N", scale=alt.Scale(domain=names), legend=None)
    layers = [base.mark_bar().encode(alt.X(f"{value.field}:Q", title=value.title), colour)]
    if any(row.get("low") is not None for row in rows):
        layers.append(base.mark_rule().encode(alt.X("low:Q", title=value.title), alt.X2("high:Q")))
    return alt.LayerChart(layer=layers, height=alt.Step(26))


def point_chart(rows: Sequence[Row], value: Axis, case: str, series: str) -> alt.LayerChart:
    """A point for each row, for results in which one collapsed run would swamp a mean."""
    cases, names = (list(dict.fromkeys(row[key] for row in rows)) for key in (case, series))
    x = alt.X(f"{value.field}:Q", title=value.title, scale=_scale(value, nice=False))
    if value.log:
        x = x.axis(values=_log_ticks([row[value.field] for row in rows]), format="~g")
    points = alt.Chart(alt.InlineData(values=list(rows))).mark_point(size=60, strokeWidth=2)
    points = points.encode(
        x,
        alt.Y(f"{case}:N", title=None, sort=cases).axis(grid=True, tickBand="extent"),
        alt.YOffset(f"{series}:N", sort=names),
        alt.Color(f"{series}:N", scale=alt.Scale(domain=names), title=None),
        alt.Shape(f"{series}:N", scale=alt.Scale(domain=names), title=None),
    )
    return alt.LayerChart(layer=[points], height=60 * len(cases))


def save_figure(stem: Path, chart: alt.TopLevelMixin, rows: Sequence[Row]) -> None:
    """Write the chart as STEM.pdf and STEM.png, and the rows behind it as STEM.csv."""
    themed = chart.to_dict(validate=False) | {"config": THEME}
    svg = vl_convert.vegalite_to_svg(themed, allowed_base_urls=[])
    write_atomically(Path(f"{stem}.pdf"), vl_convert.svg_to_pdf(svg))
    write_atomically(Path(f"{stem}.png"), vl_convert.svg_to_png(svg, scale=2))
    write_atomically(Path(f"{stem}.csv"), csv_text(rows).encode())


def _scale(axis: Axis, nice: bool) -> alt.Scale:
    return alt.Scale(type="log" if axis.log else "linear", zero=False, nice=nice, padding=8)


def _log_ticks(values: Sequence[float]) -> Any:
    """Powers of ten, and their doubles and halves where few powers are in range."""
    positive = [value for value in values if value > 0] or [1.0]
    if max(positive) < 5 * min(positive):  # too few of those may be in range, so Vega chooses
        return alt.Undefined
    steps = (1,) if max(positive) > 1000 * min(positive) else (1, 2, 5)
    return [float(f"{step}e{power}") for power in range(-20, 20) for step in steps]


def _drawable(rows: Sequence[Row], y: Axis) -> list[Row]:
    """A logarithmic axis has no zero, so a band that reaches it ends under the lowest mean."""
    if not y.log:
        return list(rows)
    positive = [row for row in rows if row[y.field] > 0]
    floor = min((row[y.field] for row in positive), default=1.0) / 2
    return [
        row if row.get("low") is None else row | {"low": max(row["low"], floor)} for row in positive
    ]
