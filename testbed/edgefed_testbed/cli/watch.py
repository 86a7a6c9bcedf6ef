import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.experiments import STUDY_FILE


def watch(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run or a comparison.")],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    wait: Annotated[bool, typer.Option("--wait", help="The run may not have started yet.")] = False,
) -> None:
    """Serve a run's charts while it goes on. Read-only."""
    if not host:  # which a socket would take to mean every address
        raise InputError("--host is empty. Leave it out to listen on loopback.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        from edgefed_testbed.report import require_results
        from edgefed_testbed.report.watch import WatchServer

        if not (wait or (folder / STUDY_FILE).exists()):
            require_results(folder, "If it is yet to start, add --wait.")
        server = WatchServer(folder, host, port)
        typer.echo(f"Watch the run at {server.url}")
        server.serve_forever()
