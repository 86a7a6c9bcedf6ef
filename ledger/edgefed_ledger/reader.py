"""Opening a ledger to read, with the reader for its kind of book."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from edgefed.base.errors import InputError
from edgefed.runs.files import RunFiles
from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.log.store import Store
from edgefed_ledger.trades.reader import Reader
from edgefed_protocol.log.genesis import LiveGenesis, parse_genesis
from edgefed_protocol.log.records import LedgerError


def ledger_path(source: Path) -> Path:
    """The ledger in a run's folder, or the file itself."""
    return RunFiles(source).ledger if source.is_dir() else source


@contextlib.contextmanager
def open_reader(source: Path) -> Iterator[Reader | LiveReader]:
    with contextlib.closing(Store(ledger_path(source))) as store:
        head = store.head()
        try:
            genesis = parse_genesis(head.genesis, f"The genesis in {store.path}")
        except InputError as error:
            raise LedgerError(str(error)) from None
        reader = (
            LiveReader(store, head, genesis)
            if isinstance(genesis, LiveGenesis)
            else Reader(store, head, genesis)
        )
        if not (isinstance(reader, Reader) and reader.closed):  # no entry follows a closing
            store.require_wal()
        yield reader
