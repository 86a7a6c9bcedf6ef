"""What live nodes sign: results, statements of deliveries, and disputes (docs/ledger-formats.md).

Every number is big-endian and of fixed width, so a value has exactly one encoding.
"""

import hashlib
import struct
from typing import NamedTuple, Self

import numpy as np

from edgefed.contracts import FULL_Q
from edgefed.market.messages import OFFLOADED, SHARED
from edgefed_protocol.identity.keys import SIGNATURE_BYTES, Keys, is_signed
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError

MAX_STATEMENT_LINES = 4096
MAX_STATEMENTS_A_MESSAGE = 1024  # and as many disputes, so that no message takes long to check

# One line of a statement, as a table's row. `Delivery` is the same bytes, one at a time.
DELIVERY = np.dtype(
    [
        ("id", "V16"),
        ("kind", "u1"),
        ("task", "V32"),
        ("result_hash", "V32"),
        ("size", ">i8"),
        ("q", ">u2"),
        ("price", ">i8"),
    ]
)

_DELIVERY = struct.Struct(">16sB32s32sqHq")
_PROVENANCE = struct.Struct(">H64s")
_STATEMENT_START = struct.Struct(">HHQq")
_DISPUTE = struct.Struct(">H32s32s66s32s64s")


class Delivery(NamedTuple):
    id: bytes  # chosen by the seller
    kind: int
    task: bytes
    result_hash: bytes
    size: int  # result bits if shared, otherwise cycles
    q: int
    price_micro: int

    def encode(self) -> bytes:
        return _DELIVERY.pack(*self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != _DELIVERY.size:
            raise LedgerError("a delivery has the wrong length")
        return cls._make(_DELIVERY.unpack(data))

    @property
    def is_in_range(self) -> bool:
        known = SHARED <= self.kind <= OFFLOADED and 0 <= self.q <= FULL_Q
        return known and self.size >= 0 and self.price_micro >= 0


class Statement(NamedTuple):
    """Deliveries that a buyer acknowledges. Each buyer numbers those to each seller from 0."""

    buyer: int
    seller: int
    number: int
    time_ms: int  # Unix time by the buyer's clock, which nobody checks
    lines: bytes
    buyer_signature: bytes = bytes(SIGNATURE_BYTES)
    seller_signature: bytes = bytes(SIGNATURE_BYTES)

    def encode(self) -> bytes:
        return self._signed_part() + self.buyer_signature + self.seller_signature

    @classmethod
    def decode(cls, data: bytes, nodes: int) -> Self:
        """Checks the statement's form, but not its signatures or prices."""
        start, end = _STATEMENT_START.size, len(data) - 2 * SIGNATURE_BYTES
        count, rest = divmod(end - start, _DELIVERY.size)
        if rest or not 1 <= count <= MAX_STATEMENT_LINES:
            raise LedgerError(f"a statement must have 1 to {MAX_STATEMENT_LINES:,} whole lines")
        signatures = data[end:-SIGNATURE_BYTES], data[-SIGNATURE_BYTES:]
        statement = cls._make([*_STATEMENT_START.unpack_from(data), data[start:end], *signatures])
        if statement.buyer == statement.seller or max(statement.buyer, statement.seller) >= nodes:
            raise LedgerError("a statement must be between two of this ledger's nodes")
        deliveries = statement.deliveries()
        if not all(delivery.is_in_range for delivery in deliveries):
            raise LedgerError(f"{statement.name} has a kind, size, q or price out of range")
        if len({delivery.id for delivery in deliveries}) < count:
            raise LedgerError(f"{statement.name} lists a delivery twice")
        return statement

    @property
    def name(self) -> str:
        return f"statement {self.number} of node {self.buyer}'s purchases from node {self.seller}"

    def deliveries(self) -> list[Delivery]:
        return [*map(Delivery._make, _DELIVERY.iter_unpack(self.lines))]

    def table(self) -> np.ndarray:
        return np.frombuffer(self.lines, DELIVERY)

    def total_micro(self) -> int:
        return sum(self.table()["price"].tolist())

    def message(self, genesis: LiveGenesis) -> bytes:
        """What the buyer and the seller both sign."""
        digest = hashlib.sha256(self._signed_part()).digest()
        return b"edgefed statement v1\n" + genesis.id + digest

    def check_signature(self, genesis: LiveGenesis, node: int) -> None:
        signature = self.buyer_signature if node == self.buyer else self.seller_signature
        if not is_signed(genesis.node_keys[node], self.message(genesis), signature):
            raise LedgerError(f"node {node} did not sign {self.name}")

    def _signed_part(self) -> bytes:
        return (
            _STATEMENT_START.pack(self.buyer, self.seller, self.number, self.time_ms) + self.lines
        )


def sign_result(genesis: LiveGenesis, keys: Keys, task: bytes, result_hash: bytes) -> bytes:
    """A result's provenance: the word of the node that computed it, which is kept when resold."""
    signature = keys.sign(_result_message(genesis, task, result_hash))
    return _PROVENANCE.pack(genesis.node_of(keys), signature)


def origin_of(genesis: LiveGenesis, task: bytes, result_hash: bytes, provenance: bytes) -> int:
    """The node that signed this result for this task."""
    if len(provenance) == _PROVENANCE.size:
        origin, signature = _PROVENANCE.unpack(provenance)
        message = _result_message(genesis, task, result_hash)
        if origin < genesis.nodes and is_signed(genesis.node_keys[origin], message, signature):
            return origin
    raise LedgerError("the result does not carry a true signature of the node that computed it")


class Dispute(NamedTuple):
    """A result that another node signed, and the different one that the accuser computed."""

    accuser: int
    task: bytes
    result_hash: bytes
    provenance: bytes
    own_result_hash: bytes
    signature: bytes = bytes(SIGNATURE_BYTES)

    def encode(self) -> bytes:
        return _DISPUTE.pack(*self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != _DISPUTE.size:
            raise LedgerError("a dispute has the wrong length")
        return cls._make(_DISPUTE.unpack(data))

    def message(self, genesis: LiveGenesis) -> bytes:
        return b"edgefed dispute v1\n" + genesis.id + self.encode()[:-SIGNATURE_BYTES]

    def accused(self, genesis: LiveGenesis) -> int:
        """Checks both signatures. Which of the two results is right, they cannot show."""
        origin = origin_of(genesis, self.task, self.result_hash, self.provenance)
        if self.accuser >= genesis.nodes or not is_signed(
            genesis.node_keys[self.accuser], self.message(genesis), self.signature
        ):
            raise LedgerError(f"node {self.accuser} did not sign its dispute")
        if origin == self.accuser or self.result_hash == self.own_result_hash:
            raise LedgerError("a dispute must be between two nodes, over two different results")
        return origin


def _result_message(genesis: LiveGenesis, task: bytes, result_hash: bytes) -> bytes:
    if len(task) != 32 or len(result_hash) != 32:
        raise ValueError("A task and a result's hash are 32 bytes each.")
    return b"edgefed result v1\n" + genesis.id + task + result_hash
