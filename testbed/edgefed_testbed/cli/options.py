"""Arguments that several commands share."""

from typing import Annotated

import typer

from edgefed_testbed.cli import terminal

ScenarioName = Annotated[
    str, typer.Argument(metavar="[SCENARIO]", help="A preset's name or a TOML file.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated."),
]


def _keep_stdout_for_json(wanted: bool) -> bool:
    if wanted:
        terminal.reserve_stdout()
    return wanted


AsJson = Annotated[
    bool,
    typer.Option(
        "--json", help="Print only JSON on standard output.", callback=_keep_stdout_for_json
    ),
]
