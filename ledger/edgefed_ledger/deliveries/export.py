"""A live ledger's deliveries as the columns of a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgefed.market.messages import OUTCOME_NAMES
from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.tables import CHUNK_TRADES, Chunk, Selection, write_table
from edgefed_protocol.log.statements import DELIVERY

_PLACES = ("slot", "trade", "statement", "time_ms", "buyer", "seller")
_HASHES = ("id", "task", "result_hash")

# Every text is hexadecimal or from a list in this program, so no cell can be taken for a formula.
_COLUMNS = f"""
    slot,
    trade,
    statement,
    time_ms,
    id AS delivery,
    {list(OUTCOME_NAMES)}[kind + 1] AS kind,
    buyer,
    seller,
    task,
    result_hash,
    size,
    q,
    price AS price_micro,
    true AS paid
"""


def export_deliveries(reader: LiveReader, selection: Selection, path: Path, scratch: Path) -> int:
    return write_table(_chunks(reader, selection), _COLUMNS, path, scratch)


def _chunks(reader: LiveReader, selection: Selection) -> Iterator[Chunk]:
    lines: list[bytes] = []
    places: list[tuple[int, ...]] = []
    for position, statements in reader.entries(selection.slots):
        rows = (each for each in statements for _ in range(len(each.table())))
        places += [
            (position, trade, each.number, each.time_ms, each.buyer, each.seller)
            for trade, each in enumerate(rows)
        ]
        lines += [each.lines for each in statements]
        if len(places) >= CHUNK_TRADES:
            yield _columns(lines, places, selection)
            lines, places = [], []
    yield _columns(lines, places, selection)


def _columns(lines: list[bytes], places: list[tuple[int, ...]], selection: Selection) -> Chunk:
    table = np.frombuffer(b"".join(lines), DELIVERY)
    columns = dict(
        zip(_PLACES, np.array(places, np.int64).reshape(-1, len(_PLACES)).T, strict=True)
    )
    columns |= {name: table[name].astype(np.int64) for name in ("kind", "size", "q", "price")}
    for name in _HASHES:
        columns[name] = np.array([value.hex() for value in table[name].tolist()], object)
    wanted = selection.keeps(columns)
    return {name: column[wanted] for name, column in columns.items()}
