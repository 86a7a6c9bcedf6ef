from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run or a comparison.")],
) -> None:
    """Write DIR/report.html, one file that shows the results and needs no network."""
    from edgefed_testbed.report import write_report

    typer.echo(write_report(folder))
