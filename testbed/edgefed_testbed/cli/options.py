"""Arguments that several commands share."""

from typing import Annotated

import typer

ScenarioName = Annotated[
    str, typer.Argument(metavar="[SCENARIO]", help="A preset's name or a TOML file.")
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
