"""Looking up a ledger's standing slots, for exports and receipts."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.runs.files import RunFiles
from edgefed_ledger.entries import Entry, standing_slots, unseal
from edgefed_ledger.store import Store
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import Header, LedgerError

EVERY_SLOT = range(2**63)


class Slot(NamedTuple):
    position: int
    entry: Entry
    header: Header
    trades: np.ndarray  # TRADE
    marks: np.ndarray


class Reader:
    """A ledger as of one moment, even if it is live."""

    def __init__(self, store: Store) -> None:
        self.store, self.head = store, store.head()
        try:
            self.genesis = Genesis(self.head.genesis, f"The genesis in {store.path}")
        except InputError as error:
            raise LedgerError(str(error)) from None
        self.standing = standing_slots(self.head.openings, self.head.size)

    def slots(self, wanted: range = EVERY_SLOT) -> Iterator[Slot]:
        """Each is checked against its own header. Only the audit checks the rest."""
        for opening, slots in self.standing:
            for slot in range(max(slots.start, wanted.start), min(slots.stop, wanted.stop)):
                position = opening.position_of(slot)
                try:
                    entry = self.store.entry(position)
                    found = Slot(position, entry, *unseal(entry, self.genesis.nodes))
                except LedgerError as error:
                    raise LedgerError(f"Slot {slot} is damaged: {error}.") from None
                yield found


def ledger_path(source: Path) -> Path:
    """The ledger in a run's folder, or the file itself."""
    return RunFiles(source).ledger if source.is_dir() else source


@contextlib.contextmanager
def open_reader(source: Path) -> Iterator[Reader]:
    with contextlib.closing(Store(ledger_path(source))) as store:
        yield Reader(store)
