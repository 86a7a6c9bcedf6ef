import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json


def chaos(
    file: Annotated[Path, typer.Argument(metavar="PLAN.toml", help="A run and its faults.")],
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the results.", show_default="under runs/")
    ] = None,
    compose_file: Annotated[Path, typer.Option(help="The one in edgefed's repository.")] = Path(
        "docker-compose.yml"
    ),
    as_json: AsJson = False,
) -> None:
    """Run in containers, kill, pause or disconnect some as planned, and report the damage."""
    from edgefed.base.settings import read_toml, validate
    from edgefed_testbed.deploy.plan import Plan
    from edgefed_testbed.launch import RuntimeName
    from edgefed_testbed.launch.request import Request, require_unused, unused_folder

    plan = validate(Plan, read_toml(file), str(file))
    scenario = plan.load_scenario(file)
    plan.check_against(scenario, str(file))
    out = require_unused(out or unused_folder(file.stem))
    if not compose_file.is_file():
        raise InputError(
            f"There is no {compose_file}. Run this in edgefed's repository, or give --compose-file."
        )
    if not getattr(find_spec("docker"), "origin", None):  # a plain folder of that name has none
        raise InputError("This needs the Docker SDK. Install it: pip install 'edgefed[chaos]'")

    from edgefed_testbed.deploy.chaos import run_chaos

    # So that the containers are removed either way.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report = run_chaos(plan, Request(scenario, out, RuntimeName.FLOWER, False), compose_file)
    if as_json:
        print_json(report)
    else:
        _print_report(report, out)


def _print_report(report: dict[str, Any], out: Path) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from edgefed_testbed.headline import losses, standing

    columns = {
        "round": "Round",
        "action": "Fault",
        "member": "Member",
        "down_s": "Down, s",
        "recovery_s": "Recovery, s",
        "back_in_round": "Back in round",
    }
    table = Table(*columns.values(), box=box.SIMPLE_HEAD, pad_edge=False)
    for fault in report["faults"]:
        table.add_row(*("-" if fault[key] is None else str(fault[key]) for key in columns))
    Console().print(table)
    cost, reference = report["cost"], report["cost_without_faults"]
    typer.echo(f"Cost {cost:.4f}: {standing(cost, reference)} than {reference:.4f} without faults.")
    if lost := losses(report):
        both = " Both costs are for the remaining nodes." if report["absent_nodes"] else ""
        typer.echo(f"Lost: {'; '.join(lost)}.{both}")
    typer.echo(
        f"Ledger verified: {report['trades']:,} trades, {report['void_trades']:,} void, "
        f"{report['reversed_trades']:,} reversed.\nResults: {out}"
    )
