"""Reading a log as of one moment, even while it is being written."""

from edgefed_ledger.log.store import Head, Store
from edgefed_protocol.log.checkpoint import Checkpoint, open_checkpoint
from edgefed_protocol.log.genesis import LogGenesis
from edgefed_protocol.log.records import LedgerError


class LogReader:
    def __init__(self, store: Store, head: Head, genesis: LogGenesis) -> None:
        self.store, self.head, self.genesis = store, head, genesis

    def best_checkpoint(self, position: int) -> Checkpoint:
        """Of the stored checkpoints that cover an entry, the one that most nodes cosigned."""
        by_text: dict[bytes, Checkpoint] = {}
        for data in [self.head.checkpoint, *self.head.cosigned.values()]:
            stored = open_checkpoint(data, self.genesis, "A stored checkpoint")
            if stored.size > position:
                by_text.setdefault(stored.text, stored).cosignatures.update(stored.cosignatures)
        if not by_text:
            raise LedgerError("No checkpoint covers that slot. Run `edgefed ledger verify`.")
        return max(by_text.values(), key=lambda checkpoint: len(checkpoint.cosignatures))
