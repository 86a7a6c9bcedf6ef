"""A run's folder: how its files are written and read while the run goes on."""

import csv
import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgefed.base.model import save_model
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.base.storage import write_atomically
from edgefed.federation.federation import Federation, RoundRecord
from edgefed.node.measures import Tally
from edgefed.runs.files import RunFiles

SUMMARY_VERSION = 1
EXTRA_COLUMNS = ("loss", "compute_s", "wait_s", "comm_s", "bytes_sent")
METRIC_COLUMNS = (
    *("round", "phase", "node", "weight", "contribution"),
    *Tally().measures(),
    *("trades", "spent", "earned"),
    *EXTRA_COLUMNS,
)


class RunFolder(RunFiles):
    def add_event(self, event: str, **details: Any) -> None:
        line = json.dumps({"time_s": round(time.time(), 3), "event": event, **details})
        with self.events.open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def read_events(self) -> list[dict[str, Any]]:
        text = self.events.read_text(encoding="utf-8") if self.events.exists() else ""
        # A line without its end is still being written. After a full disk it never gets one, so
        # each event is read from its own start.
        return [json.loads(line[line.rfind('{"time_s"') :]) for line in text.split("\n")[:-1]]

    def add_round(self, record: RoundRecord) -> None:
        _append(self.metrics, METRIC_COLUMNS, record.rows)
        if record.slots:
            rows = [{"round": record.round.number} | row for row in record.slots]
            _append(self.slots, list(rows[0]), rows)
        for event in record.events:
            self.add_event(round=record.round.number, **event)

    def save_progress(self, state: dict[str, Any]) -> None:
        """Checkpoint the cloud, with the lengths that its tables have at this point."""
        lengths = {}
        for key, table in self._tables.items():
            with table.open("ab") as file:
                os.fsync(file.fileno())
                lengths[key] = file.tell()
        save_snapshot(self._progress, {**lengths, "state": state})

    def load_progress(self) -> dict[str, Any] | None:
        """The last checkpoint, if any."""
        return self._saved_progress().get("state")

    def drop_rows_after_progress(self) -> None:
        """Their rounds run again. Call this only once it is certain that they will."""
        saved = self._saved_progress()
        if saved and "slots_bytes" not in saved:
            self.self_reported.touch()
        for key, table in self._tables.items():
            if table.exists():
                os.truncate(table, saved.get(key, 0))

    def finish(self, federation: Federation) -> None:
        settings = federation.scenario.model_dump(mode="json")
        nodes = {
            node: own_settings
            for node, own in settings["nodes"].items()
            if (own_settings := {key: own[key] for key in ("policy", "agent") if own[key]})
        }
        save_model(self.model, federation.model, settings["policy"], settings["agent"], nodes)
        _write_figures(self.evaluation, federation.summary())

    def write_summary(self, summary: dict[str, Any]) -> None:
        _write_figures(self.summary, summary)

    def read_summary(self) -> dict[str, Any]:
        """The summary, or only the evaluation's part of it if the run is not yet concluded."""
        return json.loads((self.summary if self.summary.exists() else self.evaluation).read_bytes())

    def _saved_progress(self) -> dict[str, Any]:
        return load_snapshot(self._progress) if self._progress.exists() else {}

    @property
    def _tables(self) -> dict[str, Path]:
        return {"metrics_bytes": self.metrics, "slots_bytes": self.slots}

    @property
    def _progress(self) -> Path:
        return self.checkpoints("cloud") / "progress.safetensors"


def _append(path: Path, columns: Sequence[str], rows: list[dict[str, Any]]) -> None:
    with path.open("a", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        if file.tell() == 0:
            writer.writeheader()
        writer.writerows(rows)


def _write_figures(path: Path, figures: dict[str, Any]) -> None:
    text = json.dumps({"version": SUMMARY_VERSION} | figures, indent=1)
    write_atomically(path, f"{text}\n".encode())
