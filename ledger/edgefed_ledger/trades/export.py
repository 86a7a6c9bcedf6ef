"""A ledger's standing trades as the columns of a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgefed.market.messages import OUTCOME_NAMES, TRADE, join_rows
from edgefed.market.vote import PAID
from edgefed_ledger.tables import CHUNK_TRADES, Chunk, Selection, write_table
from edgefed_ledger.trades.reader import Reader
from edgefed_protocol.log.records import MARK_NAMES

# Every text is from a list in this program, so no cell can be taken for a formula.
_COLUMNS = """
    slot,
    trade,
    attempt,
    CASE WHEN slot < {training_slots} THEN 'train' ELSE 'evaluate' END AS phase,
    replica,
    {kinds}[kind + 1] AS kind,
    buyer,
    seller,
    task,
    size,
    q,
    price AS price_micro,
    names AS candidates,
    mark = {paid} AS paid,
    CASE WHEN mark <> {paid} THEN {marks}[mark + 1] END AS void_cause
"""


def export_trades(reader: Reader, selection: Selection, path: Path, scratch: Path) -> int:
    columns = _COLUMNS.format(
        training_slots=reader.genesis.terms.training_slots,
        kinds=list(OUTCOME_NAMES),
        marks=list(MARK_NAMES),
        paid=PAID,
    )
    return write_table(_chunks(reader, selection), columns, path, scratch)


def _chunks(reader: Reader, selection: Selection) -> Iterator[Chunk]:
    """Columns for a bounded number of trades at a time. The last chunk may be empty."""
    tables, notes, count = [np.empty(0, TRADE)], [np.empty((4, 0), np.int64)], 0
    for _, _, header, trades, marks in reader.slots(selection.slots):
        index = np.flatnonzero(selection.keeps(trades))
        tables.append(trades.take(index))
        notes.append(
            np.stack(np.broadcast_arrays(header.slot, index, header.attempt, marks[index]))
        )
        count += len(index) + 1
        if count >= CHUNK_TRADES:
            yield _columns(reader, tables, notes)
            tables, notes, count = tables[:1], notes[:1], 0
    yield _columns(reader, tables, notes)


def _columns(reader: Reader, tables: list[np.ndarray], notes: list[np.ndarray]) -> Chunk:
    trades = join_rows(tables, TRADE)
    columns = dict(zip(("slot", "trade", "attempt", "mark"), np.hstack(notes), strict=True))
    columns |= {name: trades[name].astype(np.int64) for name in TRADE.names or ()}
    columns["names"] = _candidate_names(trades, reader.genesis.terms.neighbours)
    return columns


def _candidate_names(trades: np.ndarray, neighbours: list[list[int]]) -> np.ndarray:
    """Each trade's candidates as text, such as "2 5 6". Few sets occur, and each is spelt once."""
    bitmaps, bitmap_of = np.unique(trades["candidates"], return_inverse=True)
    pairs, pair_of = np.unique(bitmap_of << 16 | trades["buyer"], return_inverse=True)
    names = []
    for pair in pairs.tolist():
        bitmap, buyer = int(bitmaps[pair >> 16]), pair & 0xFFFF
        own = neighbours[buyer] if buyer < len(neighbours) else []
        named = sorted(node for place, node in enumerate(own) if bitmap >> place & 1)
        names.append(" ".join(map(str, named)))
    return np.array(names, object)[pair_of]
