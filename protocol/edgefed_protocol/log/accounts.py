"""A live ledger's headers, and the nodes' accounts that they commit to (docs/ledger-formats.md)."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from edgefed_protocol.log.records import LedgerError

LIVE_FORMAT_VERSION = 2

_HEADER = struct.Struct(">B32s32s32s32s")
_LENGTH = struct.Struct(">I")
_TOTALS = struct.Struct(">H16s16s")  # 128-bit sums, since a live ledger never ends
_PAIR = struct.Struct(">HHQ")
_NODE = struct.Struct(">H")


class LiveHeader(NamedTuple):
    previous: bytes  # the leaf hash of the header before, or the ledger's id
    statements_root: bytes
    disputes_hash: bytes
    accounts_root: bytes

    def encode(self) -> bytes:
        return _HEADER.pack(LIVE_FORMAT_VERSION, *self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        if len(data) != _HEADER.size or data[0] != LIVE_FORMAT_VERSION:
            raise LedgerError("its header has the wrong length or version")
        return cls._make(_HEADER.unpack(data)[1:])


@dataclass
class Account:
    """All that the ledger has recorded of one node."""

    node: int
    spent_micro: int = 0
    earned_micro: int = 0
    # By buyer and seller, of whom this node is one: how many statements are recorded.
    recorded: dict[tuple[int, int], int] = field(default_factory=dict)
    accused: set[int] = field(default_factory=set)  # in its own disputes

    def encode(self) -> bytes:
        sums = self.spent_micro.to_bytes(16), self.earned_micro.to_bytes(16)
        pairs = b"".join(_PAIR.pack(*pair, count) for pair, count in sorted(self.recorded.items()))
        accused = b"".join(map(_NODE.pack, sorted(self.accused)))
        return join_frames([_TOTALS.pack(self.node, *sums), pairs, accused])

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            totals, pairs, accused = split_frames(data)
            node, spent, earned = _TOTALS.unpack(totals)
            recorded = {(buyer, seller): count for buyer, seller, count in _PAIR.iter_unpack(pairs)}
            others = {other for (other,) in _NODE.iter_unpack(accused)}
        except (ValueError, struct.error):
            raise LedgerError("an account is malformed") from None
        return cls(node, int.from_bytes(spent), int.from_bytes(earned), recorded, others)


def join_frames(parts: Iterable[bytes]) -> bytes:
    """Each part after its length."""
    return b"".join(_LENGTH.pack(len(part)) + part for part in parts)


def split_frames(data: bytes) -> list[bytes]:
    parts, at = [], 0
    while at + _LENGTH.size <= len(data):
        start = at + _LENGTH.size
        at = start + _LENGTH.unpack_from(data, at)[0]
        parts.append(data[start:at])
    if at != len(data):
        raise LedgerError("a list of records is cut short")
    return parts
