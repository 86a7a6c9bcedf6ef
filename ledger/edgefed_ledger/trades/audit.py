"""The audit of a simulated run: count every vote and move all the money again."""

import hashlib
from collections.abc import Mapping

import numpy as np

from edgefed.contracts import Contract
from edgefed.market.vote import PAID
from edgefed_ledger.log.audit import LogAuditor, Progress
from edgefed_ledger.trades.books import Books, Settlement
from edgefed_ledger.trades.entries import Batch, Entry, unseal
from edgefed_ledger.trades.findings import BLAMED, Audit
from edgefed_ledger.trades.reader import Reader
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.log import merkle
from edgefed_protocol.log.records import MARK_NAMES, LedgerError, decode_header


class Auditor(LogAuditor):
    def __init__(self, reader: Reader, kept: Mapping[str, bytes], contract: Contract) -> None:
        super().__init__(reader, kept)
        genesis = reader.genesis
        self._books = Books(genesis, contract, self.chain)
        # The stored list of attempts is trusted here, and compared with the replay at its end.
        self._opening_positions = {opening.position for opening in reader.openings}
        self._standing = {opening.attempt: slots for opening, slots in reader.standing}
        self._audit = Audit.start(genesis, contract, len(kept), self.unwitnessed_entries)
        self._audit.counts = {name: [0] * genesis.nodes for name in BLAMED}
        self._flows = np.zeros((2, genesis.nodes), object)  # a long run's sums may pass 64 bits

    def run(self, progress: Progress | None) -> Audit:
        self.replay(progress)
        if not (self._head.size or self._store.in_use):
            raise LedgerError(
                f"{self._store.path} has no entries. Its run stopped before it began, or the file "
                "was copied without its -wal file while the run was going."
            )
        books, audit = self._books, self._audit
        audit.whole = books.closed
        audit.attempts, audit.balances = books.attempt, books.genesis.by_phase(books.accounts[0])
        audit.spent_micro, audit.earned_micro = self._flows.tolist()
        return audit

    def _name_next_entry(self) -> str:
        if self.chain.size in self._opening_positions:
            return f"the opening of attempt {self._books.attempt + 1}"
        return f"slot {self._books.next_slot} of attempt {self._books.attempt}"

    def _check_head(self) -> None:
        if self._books.openings != self._head.openings:
            raise LedgerError("the stored list of attempts was changed")
        if self._books.encode_accounts() != self._head.accounts:
            raise LedgerError("the stored balances are not those that the trades give")

    def _check_entry(self, position: int) -> None:
        books, stored = self._books, self._store.entry(Entry, position)
        header = decode_header(stored.header, books.genesis.nodes)
        if header.previous != self.chain.last_leaf:
            raise LedgerError("it does not follow the entry before it, so one was moved or changed")
        settlement = None
        if header.kind == "opening":
            entry = books.open_attempt(header.attempt, header.slot, self._store)
        elif header.kind == "closing":
            entry = books.close()
        else:
            key = header.attempt, header.slot, header.kind
            settlement = books.settle(
                Batch(*key, header.present, stored.trades, stored.endorsements)
            )
            entry = settlement.entry
        if entry != stored:
            raise LedgerError(_difference(stored, entry, settlement, books.genesis.nodes))
        if settlement is None:
            return
        if header.slot in self._standing.get(header.attempt, ()):
            self._audit.count(header, settlement)
            self._flows += settlement.flows
        else:
            self._audit.reversed_slots += 1
            self._audit.reversed_trades += header.trades


def _difference(stored: Entry, replayed: Entry, settlement: Settlement | None, nodes: int) -> str:
    """Why a stored entry is not the one that its own trades and endorsements give."""
    header, _, marks = unseal(stored, nodes)
    if hashlib.sha256(stored.endorsements).digest() != header.endorsements_hash:
        return "its endorsements were changed: they do not match the header"
    if settlement and settlement.vote.false_endorsers:
        names = ", ".join(map(node_name, settlement.vote.false_endorsers))
        return f"{names} did not sign these trades, so one was changed, dropped or made up"
    if settlement and (wrong := np.flatnonzero(marks != settlement.vote.marks)).size:
        index, mark = wrong[0], settlement.vote.marks[wrong[0]]
        if mark == PAID:
            return f"trade {index} is marked void, though it has its endorsements"
        claim = "was paid" if marks[index] == PAID else "has another cause marked"
        return f"trade {index} {claim}, though {MARK_NAMES[mark]}"
    if header.accounts_hash != decode_header(replayed.header, nodes).accounts_hash:
        return "the balances in its header are not those that the trades give"
    if merkle.leaf_hash(stored.header) != stored.leaf or stored.subtrees != replayed.subtrees:
        return "its header or its hashes in the tree were changed"
    return "it holds trades or nodes, which an opening or a closing must not"
