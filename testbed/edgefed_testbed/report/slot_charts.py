"""Charts of a run slot by slot, in which a spike and its recovery can be seen."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from edgefed_testbed.report import marks
from edgefed_testbed.report.marks import chart, layer, quantity, tooltip
from edgefed_testbed.report.page import Card, Spec
from edgefed_testbed.report.records import Run
from edgefed_testbed.theme import COST_TITLE, GREY

MOST_POINTS = 400


def slot_cards(run: Run) -> list[Card]:
    note = (
        "The dashed line is where the evaluation starts afresh. " if _first_evaluated(run) else ""
    )
    pooled = len(run.slots["slot"]) > MOST_POINTS
    mean_note = note + "Each point is the mean of several slots." * pooled
    worst_note = "Over requests. " + "Each point is the worst of several slots." * pooled
    hits = {"by request": "request_hit_rate", "by byte": "byte_hit_rate"}
    hits["by request, from neighbours"] = "request_shared_rate"
    delays = {f"p{rank}": f"delay_p{rank}_s" for rank in (50, 95, 99)}
    return [
        Card("Cost by slot", mean_note, _lines(run, {"cost": "cost"}, COST_TITLE)),
        Card("Hit ratios by slot", mean_note, _lines(run, hits, "Served from a cache", "%")),
        Card("Delay by slot", worst_note, _lines(run, delays, "Seconds", pool=np.max)),
        Card("Energy by slot", mean_note, _lines(run, {"energy": "energy_j"}, "Joules per node")),
    ]


def _first_evaluated(run: Run) -> int:
    """The evaluation's first slot, counted from the start of the run."""
    return run.scenario.training.rounds * run.scenario.training.slots_per_round


def _lines(
    run: Run,
    series: Mapping[str, str],
    title: str,
    axis_format: str = "~r",
    pool: Callable[[np.ndarray], Any] = np.mean,
) -> Spec:
    """A line for each of `series`, which maps its name to a column of slots.csv."""
    evaluated = run.slots["round"] > run.scenario.training.rounds
    slots = run.slots["slot"] + evaluated * _first_evaluated(run)
    step = max(-(-len(slots) // MOST_POINTS), 1)
    rows = [
        {"slot": int(slots[pooled[0]]), "phase": phase}
        | {name: float(pool(run.slots[column][pooled])) for name, column in series.items()}
        for phase, indices in enumerate([np.flatnonzero(~evaluated), np.flatnonzero(evaluated)])
        for pooled in (indices[start : start + step] for start in range(0, len(indices), step))
    ]
    x = quantity("slot", "Slot", scale={"nice": False}, axis={"format": "d", "grid": False})
    legend = marks.TOP_LEGEND if len(series) > 1 else None
    lines = layer(
        "line",
        {"strokeWidth": 1.4},
        x=x,
        y=quantity("value", title, axis={"format": axis_format}),
        color={"field": "key", "scale": {"domain": list(series)}, "legend": legend},
        detail={"field": "phase"},
        tooltip=tooltip(slot="d", key="", value=".4~r"),
    )
    layers = [lines | {"transform": [{"fold": list(series)}]}]
    if evaluated.any() and _first_evaluated(run):
        start = layer("rule", {"color": GREY, "strokeDash": [4, 3]}, x=x)
        layers.append(start | {"data": {"values": [{"slot": _first_evaluated(run)}]}})
    return chart(rows, *layers, height=200)
