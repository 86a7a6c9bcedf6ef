"""What each node is told about a cleared slot, and nothing more."""

import numpy as np

from edgefed.base.compiled import compiled, trailing_zeros
from edgefed.market.clearing import Clearing
from edgefed.market.messages import NEARBY, TRADE, Fill
from edgefed.world.topology import NOBODY

_TRADE_BYTES = np.dtype((np.void, TRADE.itemsize))  # copied whole, not field by field


class FillWriter:
    def __init__(self, kinds: int) -> None:
        self._counts = np.zeros(kinds, np.int32)  # scratch, zero between uses

    def fills(self, clearing: Clearing) -> list[Fill]:
        rows, starts, neighbours, outcomes, trades = clearing
        places, trade_starts = trades_by_party(trades, neighbours)
        named = trades.view(_TRADE_BYTES).take(places).view(TRADE)
        nearby, nearby_starts = _nearby(rows, starts, neighbours, self._counts)
        row_bounds = starts[:, [0, -1]].tolist()
        trade_at, nearby_at = trade_starts.tolist(), nearby_starts.tolist()
        return [
            Fill(
                outcomes[begin:end],
                named[trade_at[node] : trade_at[node + 1]],
                nearby[nearby_at[node] : nearby_at[node + 1]],
            )
            for node, (begin, end) in enumerate(row_bounds)
        ]


@compiled
def trades_by_party(trades: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the trades that name each node, as buyer or candidate (the seller is one).

    Node n's are ``places[starts[n]:starts[n + 1]]``, in rising order. Every candidate must be
    a neighbour of its buyer.
    """
    nodes, degree = neighbours.shape
    counts = np.zeros(nodes + 1, np.int64)
    for trade in trades:
        counts[trade.buyer + 1] += 1
        for place in range(degree):
            named = np.int64(trade.candidates >> np.uint64(place)) & 1
            counts[neighbours[trade.buyer, place] + 1] += named
    starts = np.cumsum(counts)
    next_place, places = starts.astype(np.uint64), np.empty(starts[-1], np.int64)
    for i, trade in enumerate(trades):
        party, others = np.uint32(trade.buyer), trade.candidates
        while True:
            places[next_place[party]] = i
            next_place[party] += np.uint64(1)
            if not others:
                break
            party = np.uint32(neighbours[trade.buyer, trailing_zeros(others)])
            others &= others - np.uint64(1)
    return places, starts


@compiled
def _nearby(
    rows: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    nodes, replicas = starts.shape[0], starts.shape[1] - 1
    most = 0
    for node in range(nodes):
        heard = 0
        for neighbour in neighbours[node]:
            if neighbour != NOBODY:
                heard += starts[neighbour, replicas] - starts[neighbour, 0]
        most += min(heard, replicas * len(counts))
    # Copies count in the low byte and wants in the next, so one addition serves both.
    tasks, marks = np.empty(len(rows), np.uint32), np.empty(len(rows), np.int32)
    for i, row in enumerate(rows):
        tasks[i], marks[i] = row.task, (row.keep != 0) + 256 * (row.cached == 0)

    nearby, bounds = np.empty(most, NEARBY), np.zeros(nodes + 1, np.int64)
    seen, written = np.empty(len(rows) + 1, np.uint32), np.uint64(0)
    for node in range(nodes):
        for replica in range(replicas):
            distinct = np.uint64(0)
            for neighbour in neighbours[node]:
                if neighbour != NOBODY:
                    for i in range(starts[neighbour, replica], starts[neighbour, replica + 1]):
                        task, mark, count = tasks[i], marks[i], counts[tasks[i]]
                        seen[distinct], counts[task] = task, count + mark
                        distinct += np.uint64((count == 0) & (mark != 0))
            for task in seen[:distinct]:
                entry = nearby[written]
                entry.task, entry.replica = task, replica
                entry.copies, entry.wanted = counts[task] & 255, counts[task] >> 8
                counts[task] = 0
                written += np.uint64(1)
        bounds[node + 1] = written
    return nearby, bounds
