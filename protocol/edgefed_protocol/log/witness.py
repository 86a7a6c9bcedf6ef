"""A node as the ledger's witness: it cosigns only histories that extend the one it last saw."""

import time
from pathlib import Path

from edgefed.base.storage import write_atomically
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log import merkle, notes
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import LogGenesis
from edgefed_protocol.log.records import LedgerError

KEPT_FILE = "ledger.checkpoint"


class Witness:
    def __init__(self, folder: Path, genesis: LogGenesis, keys: Keys) -> None:
        self._path, self._genesis, self._keys = folder / KEPT_FILE, genesis, keys
        self.size, self._root = 0, merkle.EMPTY_ROOT
        if self._path.exists():
            kept = open_checkpoint(self._path.read_bytes(), genesis, str(self._path))
            self.size, self._root = kept.size, kept.root

    def cosign(self, checkpoint: bytes, proof: bytes) -> bytes:
        """Keep the checkpoint and return a cosignature. `proof` must start from `self.size`."""
        new = open_checkpoint(checkpoint, self._genesis)
        if new.size < self.size:
            raise LedgerError(
                f"The ledger was rolled back: it shows {new.size:,} entries, but had signed "
                f"{self.size:,} for {self._keys.name}. The evidence is in {self._path}."
            )
        if not merkle.is_consistent(self.size, self._root, new.size, new.root, proof):
            raise LedgerError(
                f"The ledger's history of {new.size:,} entries is not proven to extend the "
                f"{self.size:,} that {self._keys.name} saw. Audit it against {self._path}."
            )
        cosignature = notes.cosign(new.text, self._keys, int(time.time()))
        # Durable first: a node that forgot what it signed could be led to sign a fork.
        write_atomically(self._path, notes.Note(new.text, [new.signature, cosignature]).encode())
        self.size, self._root = new.size, new.root
        return cosignature.line()
