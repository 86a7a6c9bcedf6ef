"""``edgefed compare``: policies side by side, over seeds and swept settings."""

import hashlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson, Assignments, ScenarioName
from edgefed_testbed.cli.study_options import Cluster, WorkerCount, resumable
from edgefed_testbed.cli.terminal import print_json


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
    as_json: AsJson = False,
) -> None:
    """Compare policies on the same requests, with 95% intervals. Resumes if interrupted."""
    with resumable(workers, cluster) as pool:
        from edgefed_testbed.experiments.grid import plan_cells, shared_scenario

        cells = plan_cells(scenario, policies, assignments or [], sweep or [], seeds)
        base = shared_scenario(scenario, assignments or [], cells)
        if base.agent and not any(cell.scenario.agent for cell in cells):
            print(f"The [agent] section is {base.policy}'s, so it is not used.", file=sys.stderr)
        first_seed = base.seed if first_seed is None else first_seed
        seed_range = range(first_seed, first_seed + seeds)

        from edgefed_testbed.experiments import comparison
        from edgefed_testbed.experiments.study import Study
        from edgefed_testbed.report import write_report

        jobs = comparison.comparison_jobs(cells, seed_range)
        # The count is left out, so that asking for more seeds reuses those already run.
        request = repr([first_seed, *((cell.label, cell.scenario) for cell in cells)])
        name = f"compare-{Path(scenario).stem}-{hashlib.sha256(request.encode()).hexdigest()[:6]}"
        study = Study("compare", out or Path("runs", name), pool)
        found = comparison.record_comparison(study, base, cells, seed_range, study.run(jobs))
        if as_json:
            print_json(found | {"folder": str(study.folder)})
        else:
            _print_table(*comparison.results_table(found))
        study.figure("cost", *comparison.cost_chart(found))
        print(f"Report: {write_report(study.folder)}", file=sys.stderr)


def _print_table(headings: list[str], *rows: list[str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(Text(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    # A file or a pipe has no width to wrap at.
    Console(width=None if sys.stdout.isatty() else 1000).print(table)
