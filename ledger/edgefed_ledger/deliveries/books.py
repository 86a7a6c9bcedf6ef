"""The state machine of live payments: the service runs it to write, the auditor to check."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from edgefed.contracts import Contract
from edgefed_ledger.log.chain import Chain
from edgefed_ledger.prices import check_prices
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import Account, LiveHeader, join_frames, split_frames
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Dispute, Statement


class LiveEntry(NamedTuple):
    """What was new in one node's hand-in, as it is stored."""

    subtrees: bytes
    header: bytes
    disputes: bytes
    statements: bytes


def no_live_accounts(genesis: LiveGenesis) -> bytes:
    return join_frames(Account(node).encode() for node in range(genesis.nodes))


class LiveBooks:
    """A statement or dispute that is refused leaves them unchanged."""

    def __init__(
        self, genesis: LiveGenesis, contract: Contract, chain: Chain, accounts: bytes
    ) -> None:
        self._genesis, self._contract, self._chain = genesis, contract, chain
        self.encoded_accounts = split_frames(accounts)  # as of the latest entry
        self.accounts = [*map(Account.decode, self.encoded_accounts)]
        self._changed: set[int] = set()

    def next_number(self, statement: Statement) -> int:
        """How many statements of the same buyer and seller have been paid."""
        return self.accounts[statement.buyer].recorded.get((statement.buyer, statement.seller), 0)

    def pay(self, statement: Statement) -> None:
        # With gaps allowed, a buyer could hand in a later statement to skip an earlier one.
        if statement.number != (expected := self.next_number(statement)):
            raise LedgerError(f"{statement.name} stands where statement {expected} belongs")
        buyer, seller = self.accounts[statement.buyer], self.accounts[statement.seller]
        for party in (buyer, seller):
            statement.check_signature(self._genesis, party.node)
        check_prices(self._contract, statement.table())
        total_micro = statement.total_micro()
        buyer.spent_micro += total_micro
        seller.earned_micro += total_micro
        for party in (buyer, seller):
            party.recorded[buyer.node, seller.node] = expected + 1
            self._changed.add(party.node)

    def note(self, dispute: Dispute) -> int:
        """Returns the accused node. No money moves."""
        accused = dispute.accused(self._genesis)
        accuser = self.accounts[dispute.accuser]
        if accused in accuser.accused:
            raise LedgerError(f"node {accuser.node} has already disputed node {accused}'s results")
        accuser.accused.add(accused)
        self._changed.add(accuser.node)
        return accused

    def append(self, statements: Sequence[bytes], disputes: Sequence[bytes]) -> LiveEntry:
        """The entry for what has been paid and noted since the last one."""
        while self._changed:
            node = self._changed.pop()
            self.encoded_accounts[node] = self.accounts[node].encode()
        joined_disputes = join_frames(disputes)
        header = LiveHeader(
            self._chain.last_leaf,
            merkle.root_over(statements),
            hashlib.sha256(joined_disputes).digest(),
            merkle.root_over(self.encoded_accounts),
        ).encode()
        subtrees = self._chain.append(header)
        return LiveEntry(subtrees, header, joined_disputes, join_frames(statements))
