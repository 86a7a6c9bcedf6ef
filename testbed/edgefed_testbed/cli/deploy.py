import shlex
from pathlib import Path
from typing import Annotated

import typer


def deploy(
    file: Annotated[Path, typer.Argument(metavar="HOSTS.toml", help="Which members run where.")],
    out: Annotated[
        Path | None, typer.Option(help="A new folder to write to.", show_default="under runs/")
    ] = None,
) -> None:
    """Write a folder for each host of a run, with its keys and how to start it."""
    from edgefed.base.settings import read_toml, validate
    from edgefed_testbed.deploy.hosts import RUN_FOLDER, Hosts
    from edgefed_testbed.launch import RuntimeName
    from edgefed_testbed.launch.request import (
        Request,
        require_unused,
        resume_command,
        unused_folder,
    )

    hosts = validate(Hosts, read_toml(file), str(file))
    scenario = hosts.load_scenario(file, f"network.nodes={hosts.nodes}")
    out = require_unused(out or unused_folder(file.stem))

    from edgefed_testbed.deploy.host_folders import RESULTS, write_host_folders
    from edgefed_testbed.live.addresses import ADDRESSES_FILE

    request = Request(scenario, out / RUN_FOLDER, RuntimeName.FLOWER, resume=False)
    for host, members in write_host_folders(hosts, request, out).items():
        typer.echo(f"{out / host}: {', '.join(members)}")
    sources = " and ".join(f"{host.name}/{RESULTS}" for host in hosts.hosts if host.runs)
    typer.echo(
        "\nThe folders hold private keys. Copy each to its host, and there run ./start.sh, or:\n"
        '  echo "EDGEFED_USER=$(id -u):$(id -g)" > .env && docker compose up'
    )
    if scenario.functions:
        typer.echo(f"The nodes' addresses are in {request.out / ADDRESSES_FILE}.")
        typer.echo("To stop, begin with the hosts that run only nodes.")
        last = f"edgefed ledger verify {shlex.quote(str(request.out))}"
    else:
        typer.echo(f"Start all hosts within {scenario.runtime.wait_s:g} s (runtime.wait_s).")
        last = resume_command(request)
    typer.echo(
        f"When they have stopped, copy the files in {sources} to {request.out}, and run:\n  {last}"
    )
