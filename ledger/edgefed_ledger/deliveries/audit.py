"""The audit of a live network: check every signature and price, and move all the money again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from edgefed.contracts import Contract
from edgefed_ledger.deliveries.books import LiveBooks, LiveEntry, no_live_accounts
from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.findings import Findings
from edgefed_ledger.log.audit import LogAuditor, Progress
from edgefed_protocol.log.accounts import LiveHeader, join_frames, split_frames
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Dispute, Statement

_HEADER_FAULTS = (
    "it does not follow the entry before it, so one was moved or changed",
    "a statement was added or dropped: they do not match the header",
    "a dispute was added or dropped: they do not match the header",
    "the accounts in its header are not those that the statements give",
)


@dataclass
class LiveAudit(Findings):
    """What a sound live ledger holds. Each of its trades is one delivery."""

    statements: int = 0
    disputes: list[dict[str, Any]] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        own = {"book": "live", "statements": self.statements, "disputes": self.disputes}
        return super().as_json() | own


class LiveAuditor(LogAuditor):
    def __init__(self, reader: LiveReader, kept: Mapping[str, bytes], contract: Contract) -> None:
        super().__init__(reader, kept)
        self._genesis = genesis = reader.genesis
        self._books = LiveBooks(genesis, contract, self.chain, no_live_accounts(genesis))
        self._audit = LiveAudit.start(genesis, contract, len(kept), self.unwitnessed_entries)
        self._audit.counts = {name: [0] * genesis.nodes for name in ("purchases", "sales")}

    def run(self, progress: Progress | None) -> LiveAudit:
        self.replay(progress)
        self._audit.spent_micro = [account.spent_micro for account in self._books.accounts]
        self._audit.earned_micro = [account.earned_micro for account in self._books.accounts]
        return self._audit

    def _name_next_entry(self) -> str:
        return f"slot {self.chain.size}"

    def _check_head(self) -> None:
        if join_frames(self._books.encoded_accounts) != self._head.accounts:
            raise LedgerError("the stored accounts are not those that the statements give")

    def _check_entry(self, position: int) -> None:
        stored, audit = self._store.entry(LiveEntry, position), self._audit
        statements, disputes = split_frames(stored.statements), split_frames(stored.disputes)
        for data in statements:
            statement = Statement.decode(data, self._genesis.nodes)
            self._books.pay(statement)
            deliveries = len(statement.table())
            audit.statements += 1
            audit.trades += deliveries
            audit.counts["purchases"][statement.buyer] += deliveries
            audit.counts["sales"][statement.seller] += deliveries
        for dispute in map(Dispute.decode, disputes):
            accused = self._books.note(dispute)
            audit.disputes.append(
                {"accuser": dispute.accuser, "accused": accused, "task": dispute.task.hex()}
            )
        replayed = self._books.append(statements, disputes)
        headers = LiveHeader.decode(stored.header), LiveHeader.decode(replayed.header)
        for fault, stored_field, true_field in zip(_HEADER_FAULTS, *headers, strict=True):
            if stored_field != true_field:
                raise LedgerError(fault)
        if stored.subtrees != replayed.subtrees:
            raise LedgerError("its hashes in the tree were changed")
