"""What a run has written so far."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.snapshot import load_snapshot
from edgefed.runs.folder import METRIC_COLUMNS, SUMMARY_VERSION, RunFolder
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.schedule import schedule_round, scheduled_nodes
from edgefed.world import load_world
from edgefed_testbed.headline import comparable

MOST_POINTS = 120  # along an axis of rounds
MOST_CELLS = 4_000  # in a chart of nodes × rounds


@dataclass(frozen=True)
class Setting:
    """The little of a world that a page shows."""

    scenario: Scenario
    positions_m: np.ndarray
    ranking: np.ndarray  # the tasks, the most requested first
    object_names: Sequence[str] | None

    def name_of(self, task: int) -> str:
        return self.object_names[task] if self.object_names else f"task {task}"


@dataclass(frozen=True)
class Run:
    name: str
    setting: Setting
    metrics: dict[str, np.ndarray]  # each [round - 1, node]; NaN where there is no value
    slots: dict[str, np.ndarray]  # the columns of slots.csv, or none if there is no such file
    events: list[dict[str, Any]]
    summary: dict[str, Any]  # empty until the run has finished
    baselines: dict[str, dict[str, Any]]  # over the same nodes as the summary, the dearest first

    @property
    def baseline_costs(self) -> dict[str, float]:
        return {name: measures["cost"] for name, measures in self.baselines.items()}

    @property
    def scenario(self) -> Scenario:
        return self.setting.scenario

    @property
    def audit(self) -> dict[str, Any]:
        return self.summary.get("audit") or {}

    @property
    def nodes(self) -> int:
        return self.scenario.network.nodes

    @property
    def rounds_done(self) -> int:
        return len(self.metrics["cost"])

    @property
    def missed_rounds(self) -> int:
        """Of all nodes together. A round that a node's settings leave out is not missed."""
        due = self.metrics["cost"].size
        if self.scenario.nodes:
            rounds = (schedule_round(self.scenario, n + 1) for n in range(self.rounds_done))
            due = sum(len(scheduled_nodes(self.scenario, each)) for each in rounds)
        return due - int(np.isfinite(self.metrics["cost"]).sum())

    def training(self, column: str) -> np.ndarray:
        return self.metrics[column][: self.scenario.training.rounds]


def read_run(folder: RunFolder) -> Run:
    # The summary comes first: it is written last, so the rest is then at least as new.
    summary = folder.read_summary() if folder.played else {}
    if summary.get("version", 0) > SUMMARY_VERSION:
        raise InputError(f"{folder.summary} is from a later edgefed. Upgrade to read it.")
    stamp = folder.world.stat().st_mtime_ns, folder.scenario.stat().st_mtime_ns
    setting = _read_setting(folder, stamp)
    metrics = _read_metrics(folder.metrics, setting.scenario)
    baselines = summary.get("baselines", {})
    if not baselines and folder.baselines.exists():
        baselines = load_snapshot(folder.baselines)  # worked out while the run trains
    name, events = folder.path.resolve().name, folder.read_events()
    slots = _read_columns(folder.slots)
    return Run(name, setting, metrics, slots, events, summary, comparable(summary, baselines))


def mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean of the values that exist, or NaN. numpy's nanmean would warn of the latter."""
    counts = np.isfinite(values).sum(axis)
    return np.nansum(values, axis) / np.where(counts, counts, np.nan)


def spans(rounds: int, series: int = 1) -> list[slice]:
    """Runs of rounds, few enough to draw: a long run must not make a large page."""
    step = max(1, -(-rounds // max(1, min(MOST_POINTS, MOST_CELLS // series))))
    return [slice(start, min(start + step, rounds)) for start in range(0, rounds, step)]


@lru_cache(maxsize=1)  # a live page asks every second, and a trace's world can be large
def _read_setting(folder: RunFolder, _stamp: tuple[int, int]) -> Setting:
    world = load_world(load_scenario(folder.scenario.resolve()), folder.world)
    ranking = world.first_cache_order
    if world.training_window is not None:
        requests = np.zeros(world.catalogue.kinds, np.int64)
        for demand in world.demands.values():
            requests += np.bincount(demand["tasks"], minlength=len(requests))
        ranking = np.argsort(-requests, kind="stable")
    return Setting(world.scenario, world.positions_m, ranking, world.object_names)


def _read_columns(path: Path, default_headings: Sequence[str] = ()) -> dict[str, np.ndarray]:
    # A line without its end is still being written.
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    headings, *rows = list(csv.reader(lines)) or [list(default_headings)]
    return {
        name: np.array([row[i] or "nan" for row in rows], np.float64)
        for i, name in enumerate(headings)
        if name != "phase"
    }


def _read_metrics(path: Path, scenario: Scenario) -> dict[str, np.ndarray]:
    columns = _read_columns(path, METRIC_COLUMNS)
    rounds, nodes = columns.pop("round").astype(int), columns.pop("node").astype(int)
    shape = min(rounds.max(initial=0), scenario.training.rounds + 1), scenario.network.nodes
    metrics = {name: np.full(shape, np.nan) for name in columns}
    for name, values in columns.items():
        metrics[name][rounds - 1, nodes] = values
    return metrics
