"""The ``edgefed`` command.

Each command has a module here. Those import their work inside the function, so that ``--help``
and a mistake in a scenario never wait for numba, torch or Flower.
"""

import io
import sys
from pathlib import Path

import typer

from edgefed.base.errors import EdgefedError
from edgefed_testbed.cli.chaos import chaos
from edgefed_testbed.cli.compare import compare
from edgefed_testbed.cli.deploy import deploy
from edgefed_testbed.cli.evaluate import evaluate
from edgefed_testbed.cli.explain import explain
from edgefed_testbed.cli.ledger import ledger
from edgefed_testbed.cli.live import live
from edgefed_testbed.cli.replay import replay
from edgefed_testbed.cli.report import report
from edgefed_testbed.cli.reproduce import reproduce
from edgefed_testbed.cli.run import run
from edgefed_testbed.cli.serve import compose, serve
from edgefed_testbed.cli.solve import solve
from edgefed_testbed.cli.trace import trace
from edgefed_testbed.cli.watch import watch
from edgefed_testbed.user_code import import_from

app = typer.Typer(
    help="A testbed for federated reinforcement learning at the network edge.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(live)
app.command()(replay)
app.command()(compare)
app.command()(evaluate)
app.command()(reproduce)
app.command()(explain)
app.command()(solve)
app.command()(trace)
app.add_typer(ledger, name="ledger")
app.command()(report)
app.command()(watch)
app.command()(deploy)
app.command()(serve)
app.command()(chaos)
app.add_typer(compose, name="compose", hidden=True)


def main() -> None:
    import_from(Path.cwd())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks
    try:
        app()
    except EdgefedError as error:
        print(f"edgefed: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"edgefed: {error}", file=sys.stderr)
        sys.exit(1)
