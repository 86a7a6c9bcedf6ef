"""The one writer of a ledger. Whatever a method returns is already durable."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.contracts import Contract
from edgefed_ledger.books import Books, no_accounts
from edgefed_ledger.entries import Batch, Entry, unseal
from edgefed_ledger.store import Store, create_store
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import open_checkpoint, sign_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import PAID, LedgerError, decode_header


class Acknowledgement(NamedTuple):
    position: int
    leaf_hash: bytes
    marks: bytes  # one for each trade; empty if all were paid


def create_ledger(path: Path, genesis: Genesis, keys: Keys) -> None:
    """Write an empty ledger, unless the file exists."""
    if keys.public_key != genesis.ledger_key:
        raise InputError(f"The keys in {keys.folder} are not those of this genesis's ledger.")
    if not path.exists():
        checkpoint = sign_checkpoint(genesis, keys, 0, merkle.EMPTY_ROOT)
        create_store(path, genesis.data, checkpoint, no_accounts(genesis).tobytes())


class Ledger:
    def __init__(self, path: Path, genesis: Genesis, keys: Keys, contract: Contract) -> None:
        genesis.check_contract(contract)
        create_ledger(path, genesis, keys)
        self._genesis, self._keys, self._contract = genesis, keys, contract
        self._store = Store(path, writable=True)
        self._load()

    def close(self) -> None:
        self._store.close()

    def open_attempt(self, attempt: int, first_slot: int) -> None:
        """Reverse the slots from `first_slot` on. Repeating the latest opening does nothing."""
        books = self.books
        if attempt == books.attempt > 0 and first_slot == books.openings[-1].first_slot:
            return
        with self._writing(), _naming(f"Attempt {attempt}"):
            entry = books.open_attempt(attempt, first_slot, self._store.entry)
            self._store.add_entry(books.frontier.size - 1, entry)
            self._store.add_opening(books.openings[-1])

    def commit(self, batches: Iterable[Batch]) -> list[Acknowledgement]:
        """Append all the batches, or none. One seen before gets its first answer again."""
        answers = []
        with self._writing():
            for batch in batches:
                with _naming(f"Slot {batch.slot} of attempt {batch.attempt}"):
                    if (position := self._position_of(batch)) is not None:
                        entry = self._same_as_stored(batch, position)
                    else:
                        position, entry = self.books.frontier.size, self.books.settle(batch).entry
                        self._store.add_entry(position, entry)
                all_paid = entry.marks.count(PAID) == len(entry.marks)
                marks = b"" if all_paid else entry.marks
                answers.append(Acknowledgement(position, entry.leaf, marks))
        return answers

    def consistency_proof(self, old_size: int) -> bytes:
        size = self.books.frontier.size
        if old_size > size:
            return b""  # there is none, and the witness will say so
        return merkle.consistency_proof(self._store.subtree, old_size, size)

    def add_cosignatures(self, checkpoint: bytes, lines: Mapping[int, bytes]) -> list[int]:
        """Keep each node's latest cosignature. Returns the nodes whose lines were false."""
        signed = open_checkpoint(checkpoint, self._genesis)._replace(cosignatures={})
        if signed.size > self.books.frontier.size or signed.root != merkle.root_of(
            self._store.subtree, signed.size
        ):
            raise LedgerError("The cosigned checkpoint is not of this ledger's history.")
        false = set(lines)
        with self._store.transaction():
            for node, line in lines.items():
                with contextlib.suppress(LedgerError):
                    cosigned = open_checkpoint(signed.encode() + line, self._genesis)
                    if list(cosigned.cosignatures) == [node]:
                        self._store.set_cosigned(node, cosigned.encode())
                        false.remove(node)
        return sorted(false)

    def _position_of(self, batch: Batch) -> int | None:
        openings = self.books.openings
        if not 1 <= batch.attempt <= len(openings):
            return None
        opening, later = openings[batch.attempt - 1], openings[batch.attempt : batch.attempt + 1]
        end = later[0].position if later else self.books.frontier.size
        position = opening.position_of(batch.slot)
        return position if opening.position < position < end else None

    def _same_as_stored(self, batch: Batch, position: int) -> Entry:
        entry = self._store.entry(position)
        header, trades, _ = unseal(entry, self._genesis.nodes)
        same = (batch.phase, batch.present, batch.trades) == (
            header.kind,
            header.present,
            entry.trades,
        )
        if not same or self.books.count_vote(batch, trades).endorsements != entry.endorsements:
            raise LedgerError("other bytes are already stored under that key")
        return entry

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        books = self.books
        size = books.frontier.size
        try:
            with self._store.transaction():
                yield
                if books.frontier.size > size:
                    self.checkpoint = sign_checkpoint(
                        self._genesis, self._keys, books.frontier.size, books.frontier.root
                    )
                    self._store.set_head(self.checkpoint, books.encode_accounts())
        except BaseException:
            try:
                self._load()
            except LedgerError as error:
                # Memory is now ahead of the disk, and nothing may be served from it.
                raise SystemExit(f"The ledger stops: {error}") from error
            raise

    def _load(self) -> None:
        head, books = self._store.head(), Books(self._genesis, self._contract)
        if head.genesis != self._genesis.data:
            raise InputError(f"{self._store.path} is the ledger of another run. Move it away.")
        signed = open_checkpoint(head.checkpoint, self._genesis, "The stored checkpoint")
        books.openings = head.openings
        books.frontier = merkle.Frontier.of(self._store.subtree, head.size)
        sound = (signed.size, signed.root) == (head.size, books.frontier.root)
        if sound and head.size:
            last = self._store.entry(head.size - 1)
            header, books.last_leaf = decode_header(last.header, self._genesis.nodes), last.leaf
            next_slot = header.slot + (header.kind != "opening")
            sound = (books.attempt, books.next_slot) == (header.attempt, next_slot)
            sound &= header.accounts_hash == hashlib.sha256(head.accounts).digest()
            if sound:
                books.accounts.ravel()[:] = np.frombuffer(head.accounts, ">i8")
        if not sound:
            raise LedgerError(
                f"{self._store.path} does not match its own checkpoint. "
                "Run `edgefed ledger verify` to find the damage."
            )
        self.books, self.checkpoint = books, head.checkpoint


@contextlib.contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        raise LedgerError(f"{what}: {error}.") from None
