"""Looking up a ledger's standing slots, for exports and receipts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from edgefed_ledger.log.reader import LogReader
from edgefed_ledger.log.store import Head, Store
from edgefed_ledger.trades.entries import Entry, Opening, standing_slots, unseal
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import Header, LedgerError, is_closing

EVERY_SLOT = range(2**63)


class Slot(NamedTuple):
    position: int
    entry: Entry
    header: Header
    trades: np.ndarray  # TRADE
    marks: np.ndarray


class Reader(LogReader):
    genesis: Genesis

    def __init__(self, store: Store, head: Head, genesis: Genesis) -> None:
        super().__init__(store, head, genesis)
        self.openings = [*map(Opening._make, self.head.openings)]
        size = self.head.size
        self.closed = size > 0 and is_closing(store.header(size - 1))
        self.slots_end = size - self.closed
        self.standing = standing_slots(self.openings, self.slots_end)

    def slots(self, wanted: range = EVERY_SLOT) -> Iterator[Slot]:
        """Each is checked against its own header. Only the audit checks the rest."""
        for opening, slots in self.standing:
            for slot in range(max(slots.start, wanted.start), min(slots.stop, wanted.stop)):
                position = opening.position_of(slot)
                try:
                    entry = self.store.entry(Entry, position)
                    found = Slot(position, entry, *unseal(entry, self.genesis.nodes))
                except LedgerError as error:
                    raise LedgerError(f"Slot {slot} is damaged: {error}.") from None
                yield found
