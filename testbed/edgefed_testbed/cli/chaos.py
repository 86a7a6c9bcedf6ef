import signal
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json, print_table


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
    from edgefed_testbed.deploy.plan import LivePlan, load_plan
    from edgefed_testbed.launch import RuntimeName
    from edgefed_testbed.launch.request import Request, require_unused, unused_folder

    plan, scenario = load_plan(file)
    out = require_unused(out or unused_folder(file.stem))
    if not compose_file.is_file():
        raise InputError(
            f"There is no {compose_file}. Run this in edgefed's repository, or give --compose-file."
        )
    if not getattr(find_spec("docker"), "origin", None):  # a plain folder of that name has none
        raise InputError("This needs the Docker SDK. Install it: pip install 'edgefed[chaos]'")

    from edgefed_testbed.deploy.chaos import run_chaos
    from edgefed_testbed.deploy.live_chaos import run_live_chaos

    # So that the containers are removed either way.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    request = Request(scenario, out, RuntimeName.FLOWER, resume=False)
    if isinstance(plan, LivePlan):
        log = file.parent / plan.log if plan.log else None
        report = run_live_chaos(plan, log, request, compose_file)
    else:
        report = run_chaos(plan, request, compose_file)
    if as_json:
        print_json(report)
    elif isinstance(plan, LivePlan):
        _print_live_report(report, out)
    else:
        _print_report(report, out)


def _print_report(report: dict[str, Any], out: Path) -> None:
    from edgefed_testbed.headline import losses, standing

    columns = {
        "round": "Round",
        "action": "Fault",
        "member": "Member",
        "down_s": "Down, s",
        "recovery_s": "Recovery, s",
        "back_in_round": "Back in round",
    }
    rows = ([_cell(fault[key]) for key in columns] for fault in report["faults"])
    print_table(list(columns.values()), *rows)
    cost, reference = report["cost"], report["cost_without_faults"]
    typer.echo(f"Cost {cost:.4f}: {standing(cost, reference)} than {reference:.4f} without faults.")
    if lost := losses(report):
        both = " Both costs are for the remaining nodes." if report["absent_nodes"] else ""
        typer.echo(f"Lost: {'; '.join(lost)}.{both}")
    typer.echo(
        f"Ledger verified: {report['trades']:,} trades, {report['void_trades']:,} void, "
        f"{report['reversed_trades']:,} reversed.\nResults: {out}"
    )


def _print_live_report(report: dict[str, Any], out: Path) -> None:
    rows = [["At, s", "Fault", "Its own clients", "Other clients", "Recovery, s"]]
    for fault in report["faults"]:
        what = f"{fault['at_s']:g}", f"{fault['action']} {fault['member']}"
        clients = _failures(fault["own_clients"]), _failures(fault["other_clients"])
        rows.append([*what, *clients, _cell(fault["recovery_s"])])
    print_table(*rows)
    typer.echo(
        f"All requests: {_failures(report)}.\nLedger verified: "
        f"{report['trades']:,} deliveries paid, {report['disputes']:,} disputed.\nResults: {out}"
    )


def _failures(clients: dict[str, Any]) -> str:
    if not clients["requests"]:
        return "-"
    slowest = f", p99 {1000 * clients['latency_s']['p99']:,.0f} ms" if clients["latency_s"] else ""
    return f"{clients['errors']:,} of {clients['requests']:,} failed{slowest}"


def _cell(value: object) -> str:
    return "-" if value is None else str(value)
