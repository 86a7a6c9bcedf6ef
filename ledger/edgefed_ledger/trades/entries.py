"""What the trade books store: entries, their sellers' blocks, and the attempts they belong to."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edgefed_protocol.log import merkle
from edgefed_protocol.log.records import (
    MARK_NAMES,
    RECORD,
    Header,
    LedgerError,
    decode_header,
    decode_trades,
)


class Batch(NamedTuple):
    """One slot, as the cloud offers it."""

    attempt: int
    slot: int
    phase: str
    present: bytes
    trades: bytes
    endorsements: bytes


class Entry(NamedTuple):
    """A slot, the opening of an attempt or the closing of the books, as it is stored."""

    subtrees: bytes  # the roots of the subtrees that its header completes, its leaf hash first
    header: bytes
    marks: bytes
    endorsements: bytes
    trades: bytes

    @property
    def leaf(self) -> bytes:
        return merkle.subtree_at(self.subtrees, 0)


class Opening(NamedTuple):
    """Where an attempt starts. Its slots follow its own entry without a gap."""

    attempt: int
    position: int
    first_slot: int

    def position_of(self, slot: int) -> int:
        return self.position + 1 + slot - self.first_slot


def recorded_slots(openings: Sequence[Opening], end: int) -> list[tuple[Opening, range]]:
    """Each attempt's slots, reversed or not. `end` is the position after the last attempt's."""
    ends = [*(opening.position for opening in openings[1:]), end]
    return [
        (opening, range(opening.first_slot, opening.first_slot + own_end - opening.position - 1))
        for opening, own_end in zip(openings, ends, strict=False)
    ]


def standing_slots(openings: Sequence[Opening], end: int) -> list[tuple[Opening, range]]:
    """The slots that no later attempt reversed, oldest first."""
    standing, reversed_from = [], sys.maxsize
    for opening, recorded in reversed(recorded_slots(openings, end)):
        if slots := range(recorded.start, min(recorded.stop, reversed_from)):
            standing.append((opening, slots))
        reversed_from = min(reversed_from, opening.first_slot)
    return standing[::-1]


def block_bounds(records: bytes) -> list[int]:
    """The index of each seller's first trade, and then the count of trades."""
    sellers = np.frombuffer(records, RECORD)["seller"]
    if not len(sellers):
        return [0]
    return [0, *((sellers[1:] != sellers[:-1]).nonzero()[0] + 1).tolist(), len(sellers)]


def block_leaves(records: bytes, marks: bytes) -> list[bytes]:
    view, width = memoryview(records), RECORD.itemsize
    return [
        merkle.leaf_hash(view[begin * width : end * width], marks[begin:end])
        for begin, end in pairwise(block_bounds(records))
    ]


def blocks_root(records: bytes, marks: bytes) -> bytes:
    return merkle.root_of_leaves(block_leaves(records, marks))


def unseal(entry: Entry, nodes: int) -> tuple[Header, np.ndarray, np.ndarray]:
    """The header, trades and marks of an entry, checked only against each other."""
    header, trades = decode_header(entry.header, nodes), decode_trades(entry.trades)
    marks = np.frombuffer(entry.marks, np.uint8)
    if len(trades) != header.trades:
        fate = "dropped" if len(trades) < header.trades else "added"
        raise LedgerError(
            f"a trade was {fate}: its header counts {header.trades:,}, "
            f"but {len(trades):,} are stored"
        )
    if len(marks) != len(trades) or marks.max(initial=0) >= len(MARK_NAMES):
        raise LedgerError("its marks of paid and void are malformed")
    if blocks_root(entry.trades, entry.marks) != header.blocks_root:
        raise LedgerError("a trade or its mark was changed: the blocks do not match the header")
    return header, trades, marks
