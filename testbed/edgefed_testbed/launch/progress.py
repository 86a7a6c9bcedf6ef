"""Showing how a run is going, from the files that it writes."""

import csv
import time
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from edgefed.runs.folder import METRIC_COLUMNS, RunFolder
from edgefed.scenario import Scenario
from edgefed_testbed.launch.rounds import RoundCallback, RoundFollower

LINE_EVERY_S = 3.0  # where there is no terminal to redraw
_MAX_ROW_BYTES = 512


class Progress:
    def __init__(
        self, folder: RunFolder, scenario: Scenario, on_round: RoundCallback | None = None
    ) -> None:
        self._follower = on_round and RoundFollower(folder, scenario.network.nodes, on_round)
        self._folder, self._scenario = folder, scenario
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._events_seen = len(folder.read_events())
        self._done_before = self._rounds_done(latest_rows(folder, scenario.network.nodes))
        # When the first new round ended, and its number. Starting is no guide to the pace.
        self._first: tuple[float, int] | None = None
        self._printed: tuple[float, int] = (0.0, 0)  # time and round of the last plain line

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, failure: type | None, *_: object) -> None:
        self._live.stop()
        if self._follower and not failure:
            self._follower.catch_up()

    def update(self) -> None:
        if self._follower:
            self._follower.catch_up()
        self._print_new_events()
        training, now_s = self._scenario.training, time.monotonic()
        rows = latest_rows(self._folder, self._scenario.network.nodes)
        number = self._rounds_done(rows)
        done = number * training.slots_per_round
        total = training.rounds * training.slots_per_round + self._scenario.evaluation.slots

        text = "starting" if training.rounds else "evaluating"
        if number:
            cost, own, shared = (
                fmean(float(row[key]) for row in rows)
                for key in ("cost", "own_hit_rate", "shared_rate")
            )
            stage = (
                "evaluating" if number == training.rounds else f"round {number}/{training.rounds}"
            )
            text = f"{stage}  cost {cost:.3f}  own hits {own:.0%}  shared {shared:.0%}"
            if len(rows) < self._scenario.network.nodes:
                text += f"  on only {len(rows)} of {self._scenario.network.nodes} nodes"
        if self._done_before < number < training.rounds:
            first_s, first = self._first = self._first or (now_s, number)
            if number > first:
                left_s = (now_s - first_s) * (training.rounds - number) / (number - first)
                text += f"  {left_s:.0f} s of training left"

        if self._console.is_terminal:
            line = Table.grid(padding=(0, 1))
            line.add_row(ProgressBar(total, done, width=16), text)
            self._live.update(line, refresh=True)
        elif number != self._printed[1] and now_s - self._printed[0] >= LINE_EVERY_S:
            self._printed = now_s, number
            self._console.print(text, soft_wrap=True)

    def _rounds_done(self, rows: list[dict[str, str]]) -> int:
        return min(int(rows[-1]["round"]), self._scenario.training.rounds) if rows else 0

    def _print_new_events(self) -> None:
        events = self._folder.read_events()
        for event in events[self._events_seen :]:
            if event["event"] != "weight capped":  # routine, and in the log
                self._console.print(describe_event(event), style="yellow", soft_wrap=True)
        self._events_seen = len(events)


def latest_rows(folder: RunFolder, nodes: int) -> list[dict[str, str]]:
    """The metrics of the last round that was finished."""
    if not folder.metrics.exists():
        return []
    with folder.metrics.open("rb") as file:
        file.seek(max(file.seek(0, 2) - _MAX_ROW_BYTES * (nodes + 1), 0))
        # The first line is the header or a part of a row, and the last may be unfinished.
        lines = file.read().decode().split("\n")[1:-1]
    rows = list(csv.DictReader(lines, METRIC_COLUMNS))
    return [row for row in rows if row["round"] == rows[-1]["round"]]


def describe_event(event: dict[str, object]) -> str:
    where = "".join(f"{key} {event[key]}: " for key in ("round", "node") if key in event)
    return f"{where}{event['event']}" + (f" ({event['cause']})" if "cause" in event else "")
