import shlex
from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.deploy.addresses import (
    CLIENTS_PORT,
    CLOUD_PORT,
    FLEET_PORT,
    LEDGER_PORT,
    PEERS_PORT,
    checked_address,
    split,
)
from edgefed_testbed.launch import BaselineSet
from edgefed_testbed.user_code import use_one_thread


def _address(service: str, owner: str) -> typer.models.OptionInfo:
    return typer.Option(
        metavar="HOST:PORT", help=f"{service}: the {owner} listens here, and others connect here."
    )


def _live_address(callers: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="HOST:PORT", help=f"A live node listens here for {callers}.")


def serve(
    folder: Annotated[
        Path, typer.Argument(metavar="MEMBER", help="A member's folder, from edgefed deploy.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write.", show_default="MEMBER/out")
    ] = None,
    cloud: Annotated[str, _address("Rounds and trades", "cloud")] = f"127.0.0.1:{CLOUD_PORT}",
    fleet: Annotated[str, _address("Flower's Fleet API", "cloud")] = f"127.0.0.1:{FLEET_PORT}",
    ledger: Annotated[str, _address("Settlement", "ledger")] = f"127.0.0.1:{LEDGER_PORT}",
    clients: Annotated[str, _live_address("its clients")] = f"127.0.0.1:{CLIENTS_PORT}",
    peers: Annotated[str, _live_address("other nodes")] = f"127.0.0.1:{PEERS_PORT}",
) -> None:
    """Be the ledger, the cloud or one node of a run on several hosts."""
    addresses = checked_address(cloud, "--cloud"), checked_address(ledger, "--ledger")
    fleet = checked_address(fleet, "--fleet")
    clients, peers = checked_address(clients, "--clients"), checked_address(peers, "--peers")

    use_one_thread()
    from edgefed_node.live.node import Ports
    from edgefed_protocol.identity.member import Member
    from edgefed_testbed.deploy import member

    given = Member(folder.resolve(), (out or folder / "out").resolve(), *addresses)
    member.serve(given, fleet, Ports(*split(clients), *split(peers)))


compose = typer.Typer(
    help="The steps that docker-compose.yml runs inside its containers.", callback=use_one_thread
)


@compose.command()
def setup(
    scenario: Annotated[str, typer.Option(envvar="EDGEFED_SCENARIO")] = "paper",
    policy: Annotated[str, typer.Option(envvar="EDGEFED_POLICY")] = "",
    seed: Annotated[str, typer.Option(envvar="EDGEFED_SEED")] = "",
    settings: Annotated[str, typer.Option(envvar="EDGEFED_SET")] = "",
) -> None:
    try:
        assignments = shlex.split(settings)
    except ValueError as error:
        raise InputError(f"EDGEFED_SET cannot be split into KEY=VALUE words: {error}.") from None
    assignments += [f"{key}={text}" for key, text in (("policy", policy), ("seed", seed)) if text]

    from edgefed_testbed.deploy.compose import set_up

    set_up(scenario, assignments)


@compose.command()
def watch(port: int) -> None:
    from edgefed_testbed.deploy.compose import show_live

    show_live(port)


@compose.command()
def visit(seconds: Annotated[float, typer.Option(envvar="EDGEFED_SECONDS", min=0)] = 20) -> None:
    from edgefed_testbed.deploy.compose import latest_run
    from edgefed_testbed.deploy.live_compose import visit_example

    visit_example(*latest_run(), seconds)


@compose.command()
def results(
    baselines: Annotated[BaselineSet, typer.Option(envvar="EDGEFED_BASELINES")] = BaselineSet.USUAL,
) -> None:
    from edgefed_testbed.deploy.compose import show_results

    show_results(baselines)
