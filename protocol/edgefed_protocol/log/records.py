"""The bytes that are hashed and signed: trades, headers and endorsements (docs/ledger-formats.md).

Every number is big-endian and of fixed width, so a value has exactly one encoding.
"""

import hashlib
import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from edgefed.base.errors import RunError
from edgefed.market.messages import TRADE

FORMAT_VERSION = 1
RECORD = TRADE.newbyteorder(">")

# What an entry of the log is: the opening of an attempt, a slot of either phase, or the run's end.
ENTRY_KINDS = ("opening", "train", "evaluate", "closing")

# A trade that a node rejects, by its place among those that name the node.
REJECTION = np.dtype([("place", ">u4"), ("cause", "u1"), ("quote", ">i8")])

# In the order of the marks in `edgefed.market.vote`.
MARK_NAMES = (
    "paid",
    "its buyer rejected it",
    "its seller rejected it",
    "a candidate signed a lower quote",
    "its buyer did not endorse it",
    "its seller did not endorse it",
    "too few of its candidates endorsed it",
)

_HEADER = struct.Struct(">BBIQI32s32s32s32s")
_BATCH_KEY = struct.Struct(">IQ")
_FRAME = struct.Struct(">HI")


class LedgerError(RunError):
    """Bytes that break the ledger's formats or rules, whoever offers or stores them."""


class Header(NamedTuple):
    """A leaf of the log's tree. In an opening, `slot` is the first slot of the new attempt."""

    kind: str
    attempt: int
    slot: int
    trades: int
    previous: bytes  # the leaf hash of the header before, or the ledger's id
    blocks_root: bytes
    endorsements_hash: bytes
    accounts_hash: bytes
    present: bytes

    def encode(self) -> bytes:
        return (
            _HEADER.pack(FORMAT_VERSION, ENTRY_KINDS.index(self.kind), *self[1:-1]) + self.present
        )


def decode_header(data: bytes, nodes: int) -> Header:
    if len(data) != _HEADER.size + _bitmap_bytes(nodes):
        raise LedgerError("its header has the wrong length")
    version, kind, *fields = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION or kind >= len(ENTRY_KINDS):
        raise LedgerError(f"its header has the unknown version {version} or kind {kind}")
    return Header._make([ENTRY_KINDS[kind], *fields, data[_HEADER.size :]])


def is_closing(header: bytes) -> bool:
    return header.startswith(bytes([FORMAT_VERSION, ENTRY_KINDS.index("closing")]))


def encode_trades(trades: np.ndarray) -> bytes:
    return trades.astype(RECORD).tobytes()


def decode_trades(records: bytes) -> np.ndarray:
    if len(records) % RECORD.itemsize:
        raise LedgerError("its trades are not a whole number of records")
    return np.frombuffer(records, RECORD).astype(TRADE)


def encode_present(present: Iterable[int], nodes: int) -> bytes:
    """A big-endian number whose bit n stands for node n."""
    return sum(1 << int(node) for node in set(present)).to_bytes(_bitmap_bytes(nodes))


def decode_present(bitmap: bytes, nodes: int) -> np.ndarray:
    if len(bitmap) != _bitmap_bytes(nodes) or int.from_bytes(bitmap) >> nodes:
        raise LedgerError(f"its list of nodes present does not fit {nodes} nodes")
    return np.unpackbits(np.frombuffer(bitmap[::-1], np.uint8), count=nodes, bitorder="little") > 0


def endorsed_message(
    ledger_id: bytes, attempt: int, slot: int, records: bytes | memoryview, rejections: bytes
) -> bytes:
    """What a node signs about the records that name it."""
    key, digest = _BATCH_KEY.pack(attempt, slot), hashlib.sha256(records).digest()
    return b"".join([b"edgefed endorsement v1\n", ledger_id, key, digest, rejections])


def encode_endorsements(endorsements: Mapping[int, bytes]) -> bytes:
    return b"".join(_FRAME.pack(node, len(own)) + own for node, own in sorted(endorsements.items()))


def decode_endorsements(data: bytes) -> dict[int, bytes]:
    endorsements, previous, at = {}, -1, 0
    while at + _FRAME.size <= len(data):
        node, length = _FRAME.unpack_from(data, at)
        if node <= previous:
            raise LedgerError("its endorsements are out of order")
        previous, at = node, at + _FRAME.size + length
        endorsements[node] = data[at - length : at]
    if at != len(data):
        raise LedgerError("its endorsements are cut short")
    return endorsements


def _bitmap_bytes(nodes: int) -> int:
    return (nodes + 7) // 8
