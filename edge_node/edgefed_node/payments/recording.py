"""Handing statements and disputes to the ledger, until it proves that it has recorded them."""

from pathlib import Path

from google.protobuf.message import DecodeError

from edgefed_node.payments.journal import Counts, Journal
from edgefed_node.payments.settlement import one_message
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import Account, LiveHeader
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import MAX_STATEMENTS_A_MESSAGE
from edgefed_protocol.log.witness import Witness
from edgefed_protocol.wire import ledger_pb2 as wire


class Recording:
    """Its steps wait for the disk, so `Payments` runs them on a thread of their own."""

    def __init__(self, folder: Path, journal: Journal, genesis: LiveGenesis, keys: Keys) -> None:
        self._journal, self._genesis = journal, genesis
        self._witness = Witness(folder, genesis, keys)
        self.account = Account(genesis.node_of(keys))  # as the ledger last proved it
        self._checkpoint = self._cosignature = b""  # the latest that this node witnessed
        self._cosignature_due = False  # the ledger has none that covers all of `account`

    def hand_in(self) -> bytes:
        with self._journal.transaction():
            statements = one_message(self._journal.waiting(self._journal.counts(), complete=True))
            disputes = [dispute for dispute in self._journal.cut_off().values() if dispute]
        return wire.HandIn(
            statements=statements,
            disputes=disputes[:MAX_STATEMENTS_A_MESSAGE],
            witnessed_size=self._witness.size,
            checkpoint=self._checkpoint,
            cosignature=self._cosignature,
        ).SerializeToString()

    def confirm(self, reply: bytes) -> None:
        try:
            answer = wire.Recorded.FromString(reply)
        except DecodeError:
            raise LedgerError("The ledger's answer is malformed.") from None
        account = self._proven_account(answer)
        # Witnessed first: once a statement is forgotten, only the checkpoint shows it was paid.
        if answer.checkpoint != self._checkpoint:
            self._cosignature = self._witness.cosign(answer.checkpoint, answer.consistency_proof)
            self._checkpoint = answer.checkpoint
        journal = self._journal
        with journal.transaction():
            counts, cut_off = journal.counts(), journal.cut_off()
            for pair, recorded in account.recorded.items():
                if recorded > counts.get(pair, Counts()).recorded:
                    journal.forget_recorded(pair, recorded)
            for node in account.accused:
                if node not in cut_off or cut_off[node]:
                    journal.set_cut_off(node, None)
        self._cosignature_due, self.account = account != self.account, account

    def is_done(self) -> bool:
        with self._journal.transaction():
            waiting = any(made > recorded for made, recorded in self._journal.counts().values())
            return not (waiting or any(self._journal.cut_off().values()) or self._cosignature_due)

    def _proven_account(self, answer: wire.Recorded) -> Account:
        checkpoint, node = open_checkpoint(answer.checkpoint, self._genesis), self.account.node
        if not checkpoint.size:
            return Account(node)
        size, header = checkpoint.size, merkle.leaf_hash(answer.header)
        if merkle.is_included(header, size - 1, size, answer.header_proof, checkpoint.root):
            root, leaf = (
                LiveHeader.decode(answer.header).accounts_root,
                merkle.leaf_hash(answer.account),
            )
            if merkle.is_included(leaf, node, self._genesis.nodes, answer.account_proof, root):
                return Account.decode(answer.account)
        raise LedgerError(f"The ledger's answer does not prove node {node}'s account.")
