"""Policies × seeds × swept settings, on paired requests, and the folder that records them."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from edgefed.base.storage import write_atomically
from edgefed.scenario import Scenario
from edgefed_testbed.experiments import COMPARISON_FILE
from edgefed_testbed.experiments.grid import Cell
from edgefed_testbed.experiments.intervals import (
    Interval,
    Row,
    mean_interval,
    paired_ratio,
    summarise,
)
from edgefed_testbed.experiments.jobs import FORMAT_VERSION, Job
from edgefed_testbed.experiments.runs import simulation_job
from edgefed_testbed.experiments.study import Study
from edgefed_testbed.theme import COST_TITLE

if TYPE_CHECKING:
    import altair as alt

_RATES = {"own_hit_rate": "Hit", "shared_rate": "Shared", "miss_rate": "Miss", "late_rate": "Late"}


def comparison_jobs(cells: Sequence[Cell], seeds: range) -> list[Job]:
    """Seed by seed, so that the progress bar moves at an even pace."""
    return [
        simulation_job(cell.scenario.changed({"seed": seed})) for seed in seeds for cell in cells
    ]


def record_comparison(
    study: Study, base: Scenario, cells: Sequence[Cell], seeds: range, results: Sequence[Any]
) -> dict[str, Any]:
    """Write the tables, and return what comparison.json holds."""
    runs = {cell.label: results[i :: len(cells)] for i, cell in enumerate(cells)}
    costs: dict[tuple[str, ...], dict[str, list[float]]] = defaultdict(dict)
    for cell in cells:
        costs[cell.point][cell.policy] = [run["measures"]["cost"] for run in runs[cell.label]]
    comparison = {
        "version": FORMAT_VERSION,
        "seeds": list(seeds),
        "swept": list(cells[0].swept),
        "policies": {
            cell.label: _entry(cell, runs[cell.label], costs[cell.point]) for cell in cells
        },
    }
    run_rows, curve_rows = [], []
    for cell in cells:
        for seed, run in zip(seeds, runs[cell.label], strict=True):
            names = {"label": cell.label, "policy": cell.policy, **cell.swept, "seed": seed}
            run_rows.append(names | run["measures"] | {"model_sha256": run["model_sha256"]})
            curve_rows += [names | row for row in run["curve"]]
    study.table("runs", run_rows)
    study.table("curves", curve_rows)
    write_atomically(study.folder / "scenario.toml", base.to_toml().encode())
    write_atomically(study.folder / COMPARISON_FILE, json.dumps(comparison, indent=1).encode())
    return comparison


def results_table(comparison: dict[str, Any]) -> list[list[str]]:
    """The headings, and then a row for each entry."""
    entries = list(comparison["policies"].values())
    first = entries[0]["policy"]
    rows = [[*comparison["swept"], "Policy", "Cost [95%]", f"Over {first}", *_RATES.values()]]
    for entry in entries:
        ratio = entry["cost_over"].get(first)
        cost = Interval(entry["cost"], entry["cost_low"], entry["cost_high"])
        swept = (f"{x:g}" if isinstance(x, float) else x for x in entry["swept"].values())
        cells = *swept, entry["policy"], cost, Interval(**ratio) if ratio else ""
        rows.append([*map(str, cells), *(f"{entry[key]:.1%}" for key in _RATES)])
    return rows


def cost_chart(comparison: dict[str, Any]) -> tuple["alt.LayerChart", list[Row]]:
    """Lines against the first swept setting if that is a number, and otherwise bars."""
    from edgefed_testbed.experiments.charts import Axis, bar_chart, line_chart

    entries, swept = comparison["policies"], comparison["swept"]
    rows: list[Row] = []
    lines = bool(swept) and all(
        type(entry["swept"][swept[0]]) in (int, float) for entry in entries.values()
    )
    for label, entry in entries.items():
        names = {"policy": label}
        if lines:
            (_, value), *others = entry["swept"].items()
            series = "@".join([entry["policy"], *(f"{key}={other}" for key, other in others)])
            names = {"policy": series, "value": value}
        rows += summarise([names | {"cost": c} for c in entry["cost_by_seed"]], [*names], "cost")
    if lines:
        lowest, highest = min(row["cost"] for row in rows), max(row["cost"] for row in rows)
        cost = Axis("cost", COST_TITLE, log=0 < 10 * lowest < highest)
        return line_chart(rows, Axis("value", swept[0]), cost, "policy"), rows
    return bar_chart(rows, Axis("cost", COST_TITLE), "policy"), rows


def _entry(cell: Cell, runs: Sequence[Any], costs: dict[str, list[float]]) -> dict[str, Any]:
    own = costs[cell.policy]
    _, low, high = mean_interval(own)
    ratios = {name: paired_ratio(own, other) for name, other in costs.items()}
    return {
        "policy": cell.policy,
        "swept": cell.swept,
        **{
            key: mean_interval([run["measures"][key] for run in runs]).mean
            for key in runs[0]["measures"]
        },
        "cost_low": low,
        "cost_high": high,
        "cost_by_seed": own,
        "cost_over": {
            name: ratio and ratio._asdict() for name, ratio in ratios.items() if name != cell.policy
        },
    }
