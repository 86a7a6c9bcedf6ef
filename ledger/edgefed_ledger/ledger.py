"""Making a run's ledger, with the kind of book that its genesis asks for."""

from pathlib import Path

from edgefed_ledger.deliveries.books import no_live_accounts
from edgefed_ledger.log.writer import create_log
from edgefed_ledger.trades.books import no_accounts
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import Genesis, LiveGenesis


def create_ledger(path: Path, genesis: Genesis | LiveGenesis, keys: Keys) -> None:
    """Write an empty ledger, unless the file exists."""
    if isinstance(genesis, LiveGenesis):
        create_log(path, genesis, keys, no_live_accounts(genesis))
    else:
        create_log(path, genesis, keys, no_accounts(genesis).tobytes())
