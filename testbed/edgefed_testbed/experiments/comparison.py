"""Policies × seeds × swept settings, on paired requests, and the folder that records them."""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest
from edgefed.base.storage import write_atomically
from edgefed.scenario import Scenario
from edgefed_testbed.experiments import COMPARISON_FILE
from edgefed_testbed.experiments.grid import Cell
from edgefed_testbed.experiments.intervals import Row, mean_interval, paired_ratio
from edgefed_testbed.experiments.jobs import FORMAT_VERSION
from edgefed_testbed.experiments.runs import simulation_job
from edgefed_testbed.experiments.study import Study
from edgefed_testbed.experiments.tables import (
    cost_chart,
    entry_name,
    latex_table,
    results_table,
    text_table,
)
from edgefed_testbed.experiments.workers import Workers
from edgefed_testbed.headline import LOSSES, losses, overload
from edgefed_testbed.report import write_report
from edgefed_testbed.theme import THEME

if TYPE_CHECKING:
    import altair as alt

_NOT_COLUMNS = ("policy", "swept", "cost_by_seed", "cost_over")


@dataclass(repr=False)
class Comparison:
    """What `edgefed.compare` returns. `pandas.DataFrame` takes each of the three tables."""

    folder: Path
    summary: dict[str, Any]  # as in comparison.json
    runs: list[Row] = field(default_factory=list)  # as in runs.csv
    curves: list[Row] = field(default_factory=list)  # as in curves.csv

    @property
    def table(self) -> list[Row]:
        """A row for each policy and swept value, with the means over the seeds."""
        labels = self.summary["labels"]
        return [
            {"policy": labels.get(entry["policy"], entry["policy"]), **entry["swept"]}
            | {key: value for key, value in entry.items() if key not in _NOT_COLUMNS}
            for entry in self.summary["policies"].values()
        ]

    def chart(self) -> "alt.LayerChart":
        """The figure of the costs, as an Altair chart."""
        return cost_chart(self.summary)[0].configure(**THEME)

    def latex(self) -> str:
        return latex_table(self.summary)

    def __repr__(self) -> str:
        return "\n".join([*self.summary["warnings"], text_table(results_table(self.summary))])


def run_comparison(
    base: Scenario,
    cells: Sequence[Cell],
    seeds: range,
    workers: Workers,
    *,
    name: str,
    out: Path | None,
    labels: Mapping[str, str],
    resume: bool,
) -> Comparison:
    """Make the runs, and write the tables, the figure and the report."""
    _check_labels(labels, cells)
    if base.agent and not any(cell.scenario.agent for cell in cells):
        print(f"The [agent] section is {base.policy}'s, so it is not used.", file=sys.stderr)
    # Seed by seed, so that the progress bar moves at an even pace.
    scenarios = [cell.scenario.changed({"seed": seed}) for seed in seeds for cell in cells]
    jobs = list(map(simulation_job, scenarios))
    # The count of seeds is left out, so that asking for more reuses those already run.
    request = repr([seeds.start, *((cell.label, cell.scenario) for cell in cells)])
    folder = Path("runs", f"compare-{name}-{hashlib.sha256(request.encode()).hexdigest()[:6]}")
    study = Study("compare", out or folder, workers)
    results = study.run(jobs, resume)
    absences = {tuple(result["absent_nodes"]) for result in results}
    if len(absences) > 1:  # costs over different nodes cannot be compared
        absent = sorted(set().union(*absences))
        results = study.run([simulation_job(each, absent) for each in scenarios], resume)

    comparison = _collect(study.folder, cells, seeds, results, labels)
    study.table("runs", comparison.runs)
    study.table("curves", comparison.curves)
    for file, text in {
        "scenario.toml": base.to_toml(),
        "table.tex": comparison.latex(),
        COMPARISON_FILE: json.dumps(comparison.summary, indent=1),
    }.items():
        write_atomically(study.folder / file, text.encode())
    study.figure("cost", *cost_chart(comparison.summary))
    write_report(study.folder)
    return comparison


def _check_labels(labels: Mapping[str, str], cells: Sequence[Cell]) -> None:
    policies = {cell.policy for cell in cells}
    names = {*policies, *cells[0].swept}
    for name in labels.keys() - names:
        raise InputError(
            f"There is a label for '{name}', which is neither one of the policies nor a swept "
            f"key.{suggest(name, names)}"
        )
    if len({labels.get(policy, policy) for policy in policies}) < len(policies):
        raise InputError("Two policies have the same label. Give each its own.")


def _collect(
    folder: Path,
    cells: Sequence[Cell],
    seeds: range,
    results: Sequence[Any],
    labels: Mapping[str, str],
) -> Comparison:
    runs = {cell.label: results[i :: len(cells)] for i, cell in enumerate(cells)}
    costs = {label: [run["measures"]["cost"] for run in each] for label, each in runs.items()}
    # An entry is compared with the other policies at the same swept values. If there is only one
    # policy, it is compared with itself at the first of those values.
    lone, first = len({cell.policy for cell in cells}) == 1, cells[0].label
    rivals: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for cell in cells:
        rivals[cell.point] |= {first: first} if lone else {cell.policy: cell.label}
    entries = {}
    for cell in cells:
        others = {
            name: costs[label] for name, label in rivals[cell.point].items() if label != cell.label
        }
        entries[cell.label] = _entry(cell, runs[cell.label], others)
    summary = {
        "version": FORMAT_VERSION,
        "seeds": list(seeds),
        "swept": list(cells[0].swept),
        "labels": dict(labels),
        "warnings": _warnings(cells, entries, labels),
        "policies": entries,
    }
    comparison = Comparison(folder, summary)
    for cell in cells:
        for seed, run in zip(seeds, runs[cell.label], strict=True):
            policy = labels.get(cell.policy, cell.policy)
            names = {"label": cell.label, "policy": policy, **cell.swept, "seed": seed}
            facts = {"absent_nodes": len(run["absent_nodes"]), "model_sha256": run["model_sha256"]}
            comparison.runs.append(names | run["measures"] | run["losses"] | facts)
            comparison.curves += [names | row for row in run["curve"]]
    return comparison


def _entry(cell: Cell, runs: Sequence[Any], others: Mapping[str, list[float]]) -> dict[str, Any]:
    own = [run["measures"]["cost"] for run in runs]
    _, low, high = mean_interval(own)
    ratios = {name: paired_ratio(own, costs) for name, costs in others.items()}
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
        "cost_over": {name: ratio and ratio._asdict() for name, ratio in ratios.items()},
        "absent_nodes": runs[0]["absent_nodes"],
        **{key: sum(run["losses"][key] for run in runs) for key in LOSSES},
    }


def _warnings(
    cells: Sequence[Cell], entries: Mapping[str, Any], labels: Mapping[str, str]
) -> list[str]:
    sentences = [
        f"Over all seeds, {entry_name(entry, labels)} had {'; '.join(lost)}."
        for entry in entries.values()
        if (lost := losses(entry))
    ]
    # Only if no policy copes: one that caches nothing is meant to be late.
    by_point = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: entries[cell.label]["late_rate"]):
        by_point[cell.point].append(cell)
    for point, (best, *_) in by_point.items():
        if sentence := overload(entries[best.label], best.scenario):
            sentences.append(f"At {', '.join(point)}: {sentence}" if point else sentence)
    return sentences
