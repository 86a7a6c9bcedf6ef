"""The writer of a simulated run's ledger. Whatever a method returns is already durable."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.contracts import Contract
from edgefed.market.vote import PAID
from edgefed_ledger.log.store import Head
from edgefed_ledger.log.writer import LogWriter, create_log
from edgefed_ledger.trades.books import Books, no_accounts
from edgefed_ledger.trades.entries import Batch, Entry, Opening, unseal
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import LedgerError, decode_header


class Acknowledgement(NamedTuple):
    position: int
    leaf_hash: bytes
    marks: bytes  # one for each trade; empty if all were paid


class Ledger(LogWriter):
    _genesis: Genesis

    def __init__(self, path: Path, genesis: Genesis, keys: Keys, contract: Contract) -> None:
        genesis.check_contract(contract)
        create_log(path, genesis, keys, no_accounts(genesis).tobytes())
        self._contract = contract
        super().__init__(path, genesis, keys)

    def open_attempt(self, attempt: int, first_slot: int) -> None:
        """Reverse the slots from `first_slot` on. Repeating the latest opening does nothing."""
        books = self.books
        if attempt == books.attempt > 0 and first_slot == books.openings[-1].first_slot:
            return
        with self._writing(), _naming(f"Attempt {attempt}"):
            entry = books.open_attempt(attempt, first_slot, self._store)
            self._store.add_entry(self.chain.size - 1, entry)
            self._store.add_opening(books.openings[-1])

    def close_books(self) -> None:
        """Make the last round final. Repeating it does nothing."""
        if not self.books.closed:
            with self._writing(), _naming("Closing"):
                self._store.add_entry(self.chain.size, self.books.close())

    def commit(self, batches: Iterable[Batch]) -> list[Acknowledgement]:
        """Append all the batches, or none. One seen before gets its first answer again."""
        answers = []
        with self._writing():
            for batch in batches:
                with _naming(f"Slot {batch.slot} of attempt {batch.attempt}"):
                    if (position := self._position_of(batch)) is not None:
                        entry = self._same_as_stored(batch, position)
                    else:
                        position, entry = self.chain.size, self.books.settle(batch).entry
                        self._store.add_entry(position, entry)
                all_paid = entry.marks.count(PAID) == len(entry.marks)
                marks = b"" if all_paid else entry.marks
                answers.append(Acknowledgement(position, entry.leaf, marks))
        return answers

    def _position_of(self, batch: Batch) -> int | None:
        openings = self.books.openings
        if not 1 <= batch.attempt <= len(openings):
            return None
        opening, later = openings[batch.attempt - 1], openings[batch.attempt : batch.attempt + 1]
        end = later[0].position if later else self.books.slots_end
        position = opening.position_of(batch.slot)
        return position if opening.position < position < end else None

    def _same_as_stored(self, batch: Batch, position: int) -> Entry:
        entry = self._store.entry(Entry, position)
        header, trades, _ = unseal(entry, self._genesis.nodes)
        stored = header.kind, header.present, entry.trades
        same = (batch.phase, batch.present, batch.trades) == stored
        if not same or self.books.count_vote(batch, trades).endorsements != entry.endorsements:
            raise LedgerError("other bytes are already stored under that key")
        return entry

    def _encode_accounts(self) -> bytes:
        return self.books.encode_accounts()

    def _open_books(self, head: Head, last_header: bytes | None) -> bool:
        self.books = books = Books(self._genesis, self._contract, self.chain)
        books.openings = [*map(Opening._make, head.openings)]
        if last_header is None:
            return True
        header = decode_header(last_header, self._genesis.nodes)
        if header.accounts_hash != hashlib.sha256(head.accounts).digest():
            return False
        books.accounts.ravel()[:] = np.frombuffer(head.accounts, ">i8")
        books.closed = header.kind == "closing"
        next_slot = header.slot + (header.kind not in ("opening", "closing"))
        return (books.attempt, books.next_slot) == (header.attempt, next_slot)


@contextlib.contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        raise LedgerError(f"{what}: {error}.") from None
