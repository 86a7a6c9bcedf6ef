"""Making a run's ledger."""

from pathlib import Path

from edgefed_ledger.log.writer import create_log
from edgefed_ledger.trades.books import no_accounts
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import Genesis


def create_ledger(path: Path, genesis: Genesis, keys: Keys) -> None:
    """Write an empty ledger, unless the file exists."""
    create_log(path, genesis, keys, no_accounts(genesis).tobytes())
