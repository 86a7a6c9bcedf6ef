"""Looking up a live ledger's statements, for exports and receipts."""

from collections.abc import Iterator

from edgefed_ledger.deliveries.books import LiveEntry
from edgefed_ledger.log.reader import LogReader
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import LiveHeader, split_frames
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Statement


class LiveReader(LogReader):
    genesis: LiveGenesis

    def entries(self, wanted: range) -> Iterator[tuple[int, list[Statement]]]:
        """Each position and its statements, checked against their header and no further."""
        for position in range(wanted.start, min(wanted.stop, self.head.size)):
            try:
                entry = self.store.entry(LiveEntry, position)
                encoded = split_frames(entry.statements)
                if merkle.root_over(encoded) != LiveHeader.decode(entry.header).statements_root:
                    raise LedgerError("its statements do not match its header")
                statements = [Statement.decode(data, self.genesis.nodes) for data in encoded]
            except LedgerError as error:
                raise LedgerError(f"Slot {position} is damaged: {error}.") from None
            yield position, statements
