"""``edgefed compare``: policies side by side, over seeds and swept settings."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson, Assignments, ScenarioName
from edgefed_testbed.cli.study_options import Cluster, WorkerCount, resumable
from edgefed_testbed.cli.terminal import print_json, print_table, print_warnings, reserve_stdout


def compare(
    policies: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="Names or module:Class. NAME@KEY=VALUE gives one a setting of its own.",
        ),
    ],
    scenario: ScenarioName = "paper",
    seeds: Annotated[int, typer.Option(metavar="COUNT", min=1, help="Runs of each.")] = 5,
    first_seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Default: the scenario's seed.")
    ] = None,
    assignments: Assignments = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B,C", help="Try each value. Repeat it for a grid."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: a folder under runs/.")
    ] = None,
    workers: WorkerCount = None,
    cluster: Cluster = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="What to call a policy or a swept key. Repeatable."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Keep the stored results of your own classes too.")
    ] = False,
    as_json: AsJson = False,
    as_latex: Annotated[bool, typer.Option("--latex", help="Print the table for LaTeX.")] = False,
) -> None:
    """Compare policies on the same requests, with 95% intervals."""
    if as_json and as_latex:
        raise InputError("--json and --latex both fill standard output. Choose one.")
    if as_latex:
        reserve_stdout()
    with resumable(workers, cluster, "With --resume, the same command") as pool:
        from edgefed_testbed.experiments.grid import plan_cells, shared_scenario

        cells = plan_cells(scenario, policies, assignments or [], sweep or [], seeds)
        base = shared_scenario(scenario, assignments or [], cells)
        first_seed = base.seed if first_seed is None else first_seed
        names = {*(cell.policy for cell in cells), *cells[0].swept}

        from edgefed_testbed.experiments.comparison import run_comparison
        from edgefed_testbed.experiments.tables import results_table
        from edgefed_testbed.report import REPORT_FILE

        found = run_comparison(
            base,
            cells,
            range(first_seed, first_seed + seeds),
            pool,
            name=Path(scenario).stem,
            out=out,
            labels=dict(_split_label(text, names) for text in label or []),
            resume=resume,
        )
    print_warnings(found.summary["warnings"])
    if as_json:
        print_json(found.summary | {"folder": str(found.folder)})
    elif as_latex:
        print(found.latex(), end="", file=reserve_stdout(), flush=True)
    else:
        print_table(*results_table(found.summary))
    print(f"Report: {found.folder / REPORT_FILE}", file=sys.stderr)


def _split_label(text: str, names: set[str]) -> tuple[str, str]:
    """Both sides may hold an equals sign, so the longest name that fits is the one meant."""
    fitting = [name for name in names if text.startswith(f"{name}=")]
    name = max(fitting, key=len, default=text.partition("=")[0])
    if not text[len(name) + 1 :].strip():
        raise InputError(f"--label {text} is not NAME=TEXT. Write, say, --label lru=LRU.")
    return name, text[len(name) + 1 :].strip()
