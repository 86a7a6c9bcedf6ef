"""Pages that show a run or a comparison (docs/reports.md)."""

from pathlib import Path

from edgefed.base.errors import InputError
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed_testbed.experiments import COMPARISON_FILE
from edgefed_testbed.live import is_live
from edgefed_testbed.report.comparison_page import comparison_page
from edgefed_testbed.report.html import render
from edgefed_testbed.report.page import Page
from edgefed_testbed.report.records import read_run
from edgefed_testbed.report.run_page import run_page

REPORT_FILE = "report.html"


def has_results(folder: Path) -> bool:
    run = RunFolder(folder)
    return (folder / COMPARISON_FILE).is_file() or (run.scenario.is_file() and run.world.is_file())


def require_results(folder: Path, advice: str = "") -> None:
    if not has_results(folder):
        raise InputError(
            f"{folder} holds no run and no finished comparison. "
            f"Name a folder that `edgefed run` or `edgefed compare` made. {advice}".strip()
        )


def build_page(folder: Path) -> Page:
    require_results(folder)
    try:
        if (folder / COMPARISON_FILE).is_file():
            return comparison_page(folder)
        if is_live(folder):
            from edgefed_testbed.live.page import live_page  # which imports this package's parts

            return live_page(folder)
        return run_page(read_run(RunFolder(folder)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"A file in {folder} is not as edgefed wrote it ({type(error).__name__}: {error}). "
            "Restore it, or run again."
        ) from error


def write_report(folder: Path) -> Path:
    """Write the folder's report: one file that needs nothing else. Returns its path."""
    write_atomically(folder / REPORT_FILE, render(build_page(folder)))
    return folder / REPORT_FILE
