"""A folder of results, and what a comparison or a paper's reproduction does in it."""

import json
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest
from edgefed.base.storage import write_atomically
from edgefed.tables.writer import csv_text
from edgefed_testbed.experiments import STUDIES, STUDY_FILE
from edgefed_testbed.experiments.claims import Claim, markdown_table
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.experiments.jobs import FORMAT_VERSION, Job, run_jobs
from edgefed_testbed.experiments.workers import Workers
from edgefed_testbed.launch.locking import naming_a_full_disk

if TYPE_CHECKING:
    import altair as alt


class Study:
    """Takes a folder that is new, empty or this study's own, so no other file is overwritten."""

    def __init__(self, name: str, folder: Path, workers: Workers, quick: bool = False) -> None:
        self.folder, self.workers, self.quick = folder, workers, quick
        marker = folder / STUDY_FILE
        identity = json.dumps({"version": FORMAT_VERSION, "study": name, "quick": quick}).encode()
        if marker.is_file() and marker.read_bytes() == identity:
            return
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} already holds something else. Give --out another folder.")
        write_atomically(marker, identity)

    def run(self, jobs: Sequence[Job], resume: bool = False) -> list[Any]:
        with naming_a_full_disk(self.folder):
            return run_jobs(jobs, self.folder / "jobs", self.workers, resume)

    def figure(self, name: str, chart: "alt.TopLevelMixin", rows: Sequence[Row]) -> None:
        from edgefed_testbed.experiments.charts import save_figure

        save_figure(self.folder / name, chart, rows)

    def table(self, name: str, rows: Sequence[Row]) -> None:
        write_atomically(self.folder / f"{name}.csv", csv_text(rows).encode())


def reproduce(name: str, folder: Path, workers: Workers, quick: bool) -> list[Claim]:
    """Run a registered study, and write its claims beside its figures."""
    if name not in STUDIES:
        raise InputError(
            f"There is no study '{name}'.{suggest(name, STUDIES)} Choose from {', '.join(STUDIES)}."
        )
    study = Study(name, folder, workers, quick)
    claims: list[Claim] = pkgutil.resolve_name(STUDIES[name])(study)
    study.table("claims", [claim.row() for claim in claims])
    write_atomically(folder / "claims.md", markdown_table(claims).encode())
    return claims
