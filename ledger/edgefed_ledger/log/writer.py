"""The one writer of a log. Whatever a method returns is already durable."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path

from edgefed.base.errors import InputError
from edgefed_ledger.log.chain import Chain
from edgefed_ledger.log.store import Head, Store, create_store
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import open_checkpoint, sign_checkpoint
from edgefed_protocol.log.genesis import LogGenesis
from edgefed_protocol.log.records import LedgerError


def create_log(path: Path, genesis: LogGenesis, keys: Keys, accounts: bytes) -> None:
    """Write an empty log, unless the file exists."""
    if keys.public_key != genesis.ledger_key:
        raise InputError(f"The keys in {keys.folder} are not those of this genesis's ledger.")
    if not path.exists():
        checkpoint = sign_checkpoint(genesis, keys, 0, merkle.EMPTY_ROOT)
        create_store(path, genesis.terms.version, genesis.data, checkpoint, accounts)


class LogWriter(ABC):
    """Signs and stores the entries that a subclass's books append to `chain`."""

    chain: Chain
    checkpoint: bytes  # the latest, which covers every entry

    def __init__(self, path: Path, genesis: LogGenesis, keys: Keys) -> None:
        self._genesis, self._keys = genesis, keys
        self._store = Store(path, writable=True)
        self._load()
        self._store.start_writing()

    @abstractmethod
    def _open_books(self, head: Head, last_header: bytes | None) -> bool:
        """Rebuild the books on `chain`. Returns whether they agree with the last header."""

    @abstractmethod
    def _encode_accounts(self) -> bytes:
        """The state of the books, which is stored with each checkpoint."""

    def close(self) -> None:
        self._store.stop_writing()
        self._store.close()

    def consistency_proof(self, old_size: int) -> bytes:
        if old_size > self.chain.size:
            return b""  # no proof exists, and the witness will report a rollback
        return merkle.consistency_proof(self._store.subtree, old_size, self.chain.size)

    def add_cosignatures(self, checkpoint: bytes, lines: Mapping[int, bytes]) -> list[int]:
        """Keep each node's latest cosignature. Returns the nodes whose lines were false."""
        signed = open_checkpoint(checkpoint, self._genesis)._replace(cosignatures={})
        if signed.size > self.chain.size or signed.root != merkle.root_of(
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

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Commit the block's entries under a new checkpoint, or undo them in memory too."""
        size = self.chain.size
        try:
            with self._store.transaction():
                yield
                if self.chain.size > size:
                    self.checkpoint = sign_checkpoint(
                        self._genesis, self._keys, self.chain.size, self.chain.frontier.root
                    )
                    self._store.set_head(self.checkpoint, self._encode_accounts())
        except BaseException:
            try:
                self._load()
            except LedgerError as error:
                # Memory is now ahead of the disk, and nothing may be served from it.
                raise SystemExit(f"The ledger stops: {error}") from error
            raise

    def _load(self) -> None:
        store, head = self._store, self._store.head()
        if head.genesis != self._genesis.data:
            raise InputError(f"{store.path} is the ledger of another run. Move it away.")
        signed = open_checkpoint(head.checkpoint, self._genesis, "The stored checkpoint")
        self.checkpoint, self.chain, last_header = head.checkpoint, Chain(self._genesis.id), None
        if head.size:
            self.chain.frontier = merkle.Frontier.of(store.subtree, head.size)
            self.chain.last_leaf = store.subtree(0, head.size)
            last_header = store.header(head.size - 1)
        signed_as_stored = (signed.size, signed.root) == (head.size, self.chain.frontier.root)
        if not (signed_as_stored and self._open_books(head, last_header)):
            raise LedgerError(
                f"{store.path} does not match its own checkpoint. "
                "Run `edgefed ledger verify` to find the damage."
            )
