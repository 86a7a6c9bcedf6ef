"""``edgefed reproduce``: a paper's figures and a verdict on each of its claims."""

from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.study_options import Cluster, WorkerCount, resumable
from edgefed_testbed.cli.terminal import print_json, print_table
from edgefed_testbed.experiments import STUDIES


def reproduce(
    name: Annotated[str, typer.Argument(metavar="STUDY", help=f"One of {', '.join(STUDIES)}.")],
    quick: Annotated[bool, typer.Option("--quick", help="Fewer and shorter runs.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: runs/reproduce-STUDY.")
    ] = None,
    workers: WorkerCount = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
) -> None:
    """Draw a paper's figures from real runs, and test its claims."""
    name = name.lower()
    folder = out or Path("runs", f"reproduce-{name}{'-quick' * quick}")
    with resumable(workers, cluster) as pool:
        from edgefed_testbed.experiments import study

        claims = study.reproduce(name, folder, pool, quick)
    if as_json:
        print_json({"folder": str(folder), "claims": [claim.row() for claim in claims]})
        return
    rows = (
        [each.source, each.statement, each.measure, each.gap_text, each.verdict] for each in claims
    )
    print_table(["Source", "Claim", "Measure", "Gap (95%)", "Verdict"], *rows)
    print(f"\nFigures, their data and claims.md are in {folder}")
