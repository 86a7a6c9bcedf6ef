"""Turning acknowledged deliveries into statements that the buyer and the seller have both signed.

These steps wait for the disk, so `Payments` runs them on a thread of their own. Each signature is
stored before it is sent, so a node never signs two statements under one number.
"""

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from edgefed.base.errors import RunError
from edgefed_node.payments.allowance import Allowance
from edgefed_node.payments.delivery_ids import DeliveryIds
from edgefed_node.payments.journal import Counts, Journal
from edgefed_protocol.identity.keys import SIGNATURE_BYTES, Keys
from edgefed_protocol.log.accounts import join_frames, split_frames
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import (
    MAX_STATEMENT_LINES,
    MAX_STATEMENTS_A_MESSAGE,
    Delivery,
    Statement,
)

MAX_MESSAGE_BYTES = 2 * 2**20

# A pair stops trading with this many statements unrecorded, which bounds the journal's size. At
# four statements a second, that is after more than an hour without the ledger.
MAX_UNRECORDED_STATEMENTS = 20_000

_NUMBER_BYTES = 8


class Refused(RunError):
    """This node will not make, or accept, a sale or a statement."""


class Settlement:
    def __init__(
        self, journal: Journal, genesis: LiveGenesis, keys: Keys, allowance: Allowance
    ) -> None:
        self._journal, self._genesis, self._keys = journal, genesis, keys
        self._allowance, self._ids, self._node = allowance, DeliveryIds(keys), genesis.node_of(keys)
        # The request path appends each seller and delivery, and only this class removes them.
        self.acknowledged: deque[tuple[int, Delivery]] = deque()

    def statements(self, cut_off: set[int]) -> dict[int, bytes]:
        """As a buyer: sign for the new deliveries. Returns all that each seller has yet to sign."""
        journal = self._journal
        new = [self.acknowledged[index] for index in range(len(self.acknowledged))]
        lines: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        for seller, delivery in new:
            lines[seller][delivery.id] = delivery.encode()
        with journal.transaction():
            counts = journal.counts()
            for seller, own in lines.items():
                self._sign_for(seller, [*own.values()], counts.get((self._node, seller), Counts()))
            journal.set_debts(self._allowance.debts())
            for node in cut_off - journal.cut_off().keys():
                journal.set_cut_off(node, None)
            unsigned = {
                seller: one_message(journal.waiting([(buyer, seller)], complete=False))
                for buyer, seller in journal.counts()
                if buyer == self._node
            }
        for _ in new:  # only now, so that a failed write loses nothing
            self.acknowledged.popleft()
        return {seller: join_frames(own) for seller, own in unsigned.items() if own}

    def countersign(self, buyer: int, message: bytes) -> bytes:
        """As a seller: sign the buyer's statements. Returns each one's number and signature."""
        pair, answers, paid_micro = (buyer, self._node), [], 0
        with _refusing(buyer), self._journal.transaction():
            made, recorded = self._journal.counts().get(pair, Counts())
            for data in _frames(message):
                statement = Statement.decode(data, self._genesis.nodes)
                if (statement.buyer, statement.seller) != pair:
                    raise LedgerError(f"it sent {statement.name}")
                if (
                    statement.number > made
                    or statement.number >= recorded + MAX_UNRECORDED_STATEMENTS
                ):
                    break  # the buyer will send it again
                if statement.number == made:
                    statement = self._sign_as_seller(statement)
                    made, paid_micro = made + 1, paid_micro + statement.total_micro()
                # A repeat is answered as before. Other lines under a used number get no answer.
                stored = self._journal.find(pair, statement.number)
                if stored and stored[:-SIGNATURE_BYTES] == data[:-SIGNATURE_BYTES]:
                    number = statement.number.to_bytes(_NUMBER_BYTES)
                    answers.append(number + stored[-SIGNATURE_BYTES:])
        self._allowance.credit(buyer, paid_micro)
        return join_frames(answers)

    def accept(self, seller: int, reply: bytes) -> None:
        """As a buyer: keep the seller's signatures."""
        pair = self._node, seller
        with _refusing(seller), self._journal.transaction():
            made = self._journal.counts().get(pair, Counts()).made
            for answer in _frames(reply):
                number, signature = int.from_bytes(answer[:_NUMBER_BYTES]), answer[_NUMBER_BYTES:]
                if number < made and (stored := self._journal.find(pair, number)):
                    statement = Statement.decode(stored, self._genesis.nodes)
                    statement = statement._replace(seller_signature=signature)
                    statement.check_signature(self._genesis, seller)
                    self._journal.add(statement, complete=True)

    def _sign_for(self, seller: int, lines: list[bytes], counts: Counts) -> None:
        for number, start in enumerate(range(0, len(lines), MAX_STATEMENT_LINES), counts.made):
            own = b"".join(lines[start : start + MAX_STATEMENT_LINES])
            statement = Statement(self._node, seller, number, time.time_ns() // 10**6, own)
            signature = self._keys.sign(statement.message(self._genesis))
            self._journal.add(statement._replace(buyer_signature=signature), complete=False)

    def _sign_as_seller(self, statement: Statement) -> Statement:
        statement.check_signature(self._genesis, statement.buyer)
        if not all(self._ids.is_own(statement.buyer, each) for each in statement.deliveries()):
            raise LedgerError(f"{statement.name} lists a delivery that was not made on those terms")
        signature = self._keys.sign(statement.message(self._genesis))
        statement = statement._replace(seller_signature=signature)
        self._journal.add(statement, complete=True)
        return statement


def one_message(statements: Iterable[bytes]) -> list[bytes]:
    """As many of the first statements as are sure to fit one message."""
    taken, size = [], 0
    for data in statements:
        taken.append(data)
        size += len(data)
        if size >= MAX_MESSAGE_BYTES // 2 or len(taken) == MAX_STATEMENTS_A_MESSAGE:
            break
    return taken


def _frames(message: bytes) -> list[bytes]:
    if len(message) <= MAX_MESSAGE_BYTES:
        frames = split_frames(message)
        if len(frames) <= MAX_STATEMENTS_A_MESSAGE:
            return frames
    raise LedgerError("it is too long")


@contextlib.contextmanager
def _refusing(sender: int) -> Iterator[None]:
    try:
        yield
    except LedgerError as error:
        raise Refused(f"Node {sender}'s message was refused: {error}.") from None
