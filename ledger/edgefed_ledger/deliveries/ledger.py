"""The writer of a live network's ledger. Whatever a method returns is already durable."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

from edgefed.contracts import Contract
from edgefed_ledger.deliveries.books import LiveBooks, no_live_accounts
from edgefed_ledger.log.receipts import prove_header
from edgefed_ledger.log.store import Head
from edgefed_ledger.log.writer import LogWriter, create_log
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import LiveHeader, join_frames
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import MAX_STATEMENTS_A_MESSAGE, Dispute, Statement
from edgefed_protocol.wire import ledger_pb2 as wire

_log = logging.getLogger(__name__)


class LiveLedger(LogWriter):
    _genesis: LiveGenesis

    def __init__(self, path: Path, genesis: LiveGenesis, keys: Keys, contract: Contract) -> None:
        genesis.check_contract(contract)
        create_log(path, genesis, keys, no_live_accounts(genesis))
        self._contract = contract
        super().__init__(path, genesis, keys)

    def hand_in(self, node: int, request: wire.HandIn) -> wire.Recorded:
        """Record what is new and sound, and prove to the node what its account now holds.

        The rest is skipped, so that one bad statement cannot hold up those of other pairs.
        """
        if node >= self._genesis.nodes:
            raise LedgerError(f"This ledger has no node {node}.")
        if max(len(request.statements), len(request.disputes)) > MAX_STATEMENTS_A_MESSAGE:
            raise LedgerError(f"A hand-in holds at most {MAX_STATEMENTS_A_MESSAGE:,} statements.")
        faults: list[str] = []
        with self._writing():
            statements, disputes = [], []
            for data in request.statements:
                with _noting(faults):
                    statement = Statement.decode(data, self._genesis.nodes)
                    # Both parties hand each statement in, so repeats are usual.
                    if statement.number >= self._books.next_number(statement):
                        self._books.pay(statement)
                        statements.append(data)
            for data in request.disputes:
                with _noting(faults):
                    self._books.note(Dispute.decode(data))
                    disputes.append(data)
            if statements or disputes:
                self._store.add_entry(self.chain.size, self._books.append(statements, disputes))
        if request.cosignature:
            with _noting(faults):
                self.add_cosignatures(request.checkpoint, {node: request.cosignature})
        if faults:
            _log.warning("Skipped %d of node %d's records. First: %s", len(faults), node, faults[0])
        return self._prove_account(node, request.witnessed_size)

    def _prove_account(self, node: int, witnessed_size: int) -> wire.Recorded:
        answer = wire.Recorded(
            checkpoint=self.checkpoint, consistency_proof=self.consistency_proof(witnessed_size)
        )
        if size := self.chain.size:
            accounts, last = self._books.encoded_accounts, prove_header(self._store, size - 1, size)
            answer.header, answer.header_proof = last.header, last.header_proof
            answer.account, answer.account_proof = (
                accounts[node],
                merkle.proof_among(accounts, node),
            )
        return answer

    def _encode_accounts(self) -> bytes:
        return join_frames(self._books.encoded_accounts)

    def _open_books(self, head: Head, last_header: bytes | None) -> bool:
        self._books = LiveBooks(self._genesis, self._contract, self.chain, head.accounts)
        if last_header is None:
            return head.accounts == no_live_accounts(self._genesis)
        accounts_root = merkle.root_over(self._books.encoded_accounts)
        return LiveHeader.decode(last_header).accounts_root == accounts_root


@contextlib.contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        faults.append(str(error))
