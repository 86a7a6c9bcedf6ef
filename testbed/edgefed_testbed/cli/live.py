from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson, Assignments
from edgefed_testbed.cli.terminal import print_json, print_warnings, printable
from edgefed_testbed.live.example import EXAMPLE_SCENARIO
from edgefed_testbed.user_code import import_from

if TYPE_CHECKING:
    from edgefed_testbed.live.addresses import Addresses


def live(
    scenario_file: Annotated[
        Path | None, typer.Argument(metavar="SCENARIO", help="A TOML file with [functions.NAME].")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="A policy's name, or module:Class.", show_default="bicc")
    ] = None,
    assignments: Assignments = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A new folder, or one to carry on from.", show_default="under runs/"),
    ] = None,
    example: Annotated[
        bool, typer.Option("--example", help="Serve the bundled tile renderer, with its own load.")
    ] = False,
    seconds: Annotated[
        float, typer.Option(min=0, max=1e6, help="How long the example's load lasts.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """Serve real requests in front of a service or a Python function, until Ctrl-C."""
    from edgefed.scenario import load_scenario
    from edgefed_testbed.launch.request import unused_folder
    from edgefed_testbed.live.request import check_folder, for_live

    if example == (scenario_file is not None):
        raise InputError("Give either a scenario file or --example.")
    source = scenario_file or EXAMPLE_SCENARIO
    named = [] if policy is None else [f"policy={policy}"]
    scenario = for_live(load_scenario(source, [*(assignments or []), *named]))
    out = out or unused_folder(source.stem)
    check_folder(out, scenario)
    if not example:
        import_from(source.parent)  # for the modules of its functions

    from edgefed.runs.folder import RunFolder
    from edgefed_testbed.live.conclude import print_summary
    from edgefed_testbed.live.example.visitors import visit
    from edgefed_testbed.live.launcher import launch_live

    load = partial(visit, out, seconds) if example else None
    ending = f"Sending requests for {seconds:g} s." if example else "Stop with Ctrl-C."
    summary = launch_live(
        scenario, out, partial(_announce, out, ending), _warn, _say_stopping, load
    )
    if as_json:
        print_json(summary)
    else:
        print_summary(summary, RunFolder(out))


def _announce(out: Path, ending: str, addresses: "Addresses") -> None:
    for address in addresses.nodes:
        print(f"Node {address.node}: {address.url}")
    if addresses.token_file:
        print(f"Clients must send the bearer token in {out / addresses.token_file}.")
    print(f"Serving. For charts, run: edgefed watch {out}\n{ending}", flush=True)


def _warn(event: dict[str, Any]) -> None:
    node = f" (node {event['node']})" if "node" in event else ""
    print_warnings([printable(f"{event['event'].capitalize()}{node}: {event.get('cause', '')}")])


def _say_stopping() -> None:
    print("Finishing the requests in hand, settling, and auditing the ledger.", flush=True)
