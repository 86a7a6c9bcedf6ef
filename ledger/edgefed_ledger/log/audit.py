"""The log's audit: replay every entry, and check the result against every signed checkpoint."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping

from edgefed_ledger.log.chain import Chain
from edgefed_ledger.log.reader import LogReader
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.records import LedgerError

Progress = Callable[[int, int], object]  # entries checked, and entries in all


class LogAuditor(ABC):
    """A subclass's books rebuild each entry on `chain`, trusting nothing else in the file."""

    def __init__(self, reader: LogReader, kept: Mapping[str, bytes]) -> None:
        """`kept` holds checkpoints from outside the file, each under a name for messages."""
        genesis, head = reader.genesis, reader.head
        self._store, self._head, self.chain = reader.store, head, Chain(genesis.id)
        stored = {
            f"the stored cosignature of {node_name(node)}": (data, [node])
            for node, data in head.cosigned.items()
        }
        own = "the ledger's own checkpoint"
        stored[own] = head.checkpoint, []
        claims = {}
        for name, data in kept.items():
            claims[name] = open_checkpoint(data, genesis, f"The audit failed: {name}")
        self.unwitnessed_entries = head.size - max((c.size for c in claims.values()), default=0)
        for name, (data, cosigners) in stored.items():
            claims[name] = claim = open_checkpoint(data, genesis, f"The audit failed: {name}")
            if claim.encode() != data or list(claim.cosignatures) != cosigners:
                raise LedgerError(f"The audit failed: {name} has the wrong signatures.")
        if claims[own].size < head.size:
            raise LedgerError("The audit failed: entries were added after the ledger's checkpoint.")
        self._claims_by_size: dict[int, list[tuple[str, bytes]]] = defaultdict(list)
        for name, claim in claims.items():
            self._claims_by_size[claim.size].append((name, claim.root))

    @abstractmethod
    def _name_next_entry(self) -> str: ...

    @abstractmethod
    def _check_entry(self, position: int) -> None: ...

    @abstractmethod
    def _check_head(self) -> None:
        """Compare the stored state of the books with the replayed one."""

    def replay(self, progress: Progress | None) -> None:
        where, size = "its start", self._head.size
        try:
            self._check_claims()
            for position in range(size):
                where = self._name_next_entry()
                self._check_entry(position)
                self._check_claims()
                if progress:
                    progress(position + 1, size)
            where = self._name_next_entry()
            if self._claims_by_size:
                claimed = max(self._claims_by_size)
                name, _ = self._claims_by_size[claimed][0]
                raise LedgerError(
                    f"the ledger ends here, after {size:,} entries, but {name} covers "
                    f"{claimed:,}. Its tail was cut, or the file was rolled back to an older copy"
                )
            where = "its end"
            self._check_head()
        except LedgerError as error:
            raise LedgerError(f"The audit failed at {where}: {str(error).rstrip('.')}.") from None

    def _check_claims(self) -> None:
        for name, root in self._claims_by_size.pop(self.chain.size, ()):
            if root != self.chain.frontier.root:
                raise LedgerError(
                    f"{name} is of another history up to here. The ledger signed two histories, "
                    "or this one was rewritten"
                )
