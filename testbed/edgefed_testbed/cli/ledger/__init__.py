"""``edgefed ledger``: audit a run's ledger, read it, and prove one trade."""

import typer

from edgefed_testbed.cli.ledger.audit import balances, verify
from edgefed_testbed.cli.ledger.export import export
from edgefed_testbed.cli.ledger.receipts import check, prove

ledger = typer.Typer(help="Audit a run's ledger, read it, or prove a trade.", no_args_is_help=True)
ledger.command()(verify)
ledger.command()(balances)
ledger.command()(export)
ledger.command()(prove)
ledger.command()(check)
