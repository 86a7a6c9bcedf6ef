"""A run's rounds, read from its metrics, for a caller who wants each as it ends."""

import csv
from collections.abc import Callable, Iterable
from itertools import groupby
from statistics import fmean
from typing import Any, NamedTuple

from edgefed.runs.folder import RunFolder

_NOT_MEASURES = ("round", "phase", "node")


class FinishedRound(NamedTuple):
    number: int  # from 1. The evaluation is the last
    phase: str  # "train" or "evaluate"
    nodes: list[dict[str, Any]]  # the rows of metrics.csv, one for each node that took part

    @property
    def means(self) -> dict[str, float]:
        """Each measure's mean over the nodes that have it."""
        keys = dict.fromkeys(key for row in self.nodes for key in row if key not in _NOT_MEASURES)
        return {key: fmean(row[key] for row in self.nodes if key in row) for key in keys}


RoundCallback = Callable[[FinishedRound], object]


def parse_metrics(lines: Iterable[str]) -> list[dict[str, Any]]:
    """The rows of metrics.csv or slots.csv, with numbers as numbers and without empty cells."""
    kinds = {"phase": str, "round": int, "node": int, "slot": int, "trades": int}
    return [
        {key: kinds.get(key, float)(text) for key, text in row.items() if text}
        for row in csv.DictReader(lines)
    ]


class RoundFollower:
    """Calls back once for each round, in order, in every runtime."""

    def __init__(self, run: RunFolder, nodes: int, callback: RoundCallback) -> None:
        self._run, self._nodes, self._callback = run, nodes, callback
        self._told = 0  # the last round that was passed on
        # Where that round begins: a cloud that restarts may write it again, but none before it.
        self._offset = 0

    def catch_up(self) -> None:
        played = self._run.played  # first, so that the metrics are at least as new
        if not self._run.metrics.exists():
            return
        with self._run.metrics.open("rb") as file:
            header = file.readline()
            offset = file.seek(max(self._offset, len(header)))
            lines = [line for line in file if line.endswith(b"\n")]
        rounds = [list(each) for _, each in groupby(lines, lambda line: line.partition(b",")[0])]
        for round_lines in rounds:
            rows = parse_metrics(line.decode() for line in [header, *round_lines])
            if round_lines is rounds[-1] and len(rows) < self._nodes and not played:
                return  # more of its rows may be on their way
            if rows[0]["round"] > self._told:
                self._told, self._offset = rows[0]["round"], offset
                self._callback(FinishedRound(self._told, rows[0]["phase"], rows))
            offset += sum(map(len, round_lines))
