"""Reading a log as of one moment, even while it is being written."""

from pathlib import Path

from edgefed.base.errors import InputError
from edgefed.runs.files import RunFiles
from edgefed_ledger.log.store import Store
from edgefed_protocol.log.checkpoint import Checkpoint, open_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import LedgerError


class LogReader:
    def __init__(self, store: Store) -> None:
        self.store, self.head = store, store.head()
        try:
            self.genesis = Genesis(self.head.genesis, f"The genesis in {store.path}")
        except InputError as error:
            raise LedgerError(str(error)) from None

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


def ledger_path(source: Path) -> Path:
    """The ledger in a run's folder, or the file itself."""
    return RunFiles(source).ledger if source.is_dir() else source
