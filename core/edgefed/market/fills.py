"""What each node is told about a cleared slot, and nothing more."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.market.clearing import Clearing
from edgefed.market.messages import NEARBY, Fill, take_rows
from edgefed.market.vote import trades_by_party
from edgefed.world.topology import NOBODY


class FillWriter:
    def __init__(self, kinds: int) -> None:
        self._entry_of_task = np.full(kinds, -1)

    def fills(self, clearing: Clearing) -> list[Fill]:
        rows, starts, neighbours, outcomes, trades = clearing
        places, trade_starts = trades_by_party(trades, neighbours)
        named = take_rows(trades, places)
        spans = starts[:, :: starts.shape[1] - 1].tolist()  # where each node's rows begin and end

        most_rows = max(end - begin for begin, end in spans) * neighbours.shape[1]
        every_key = (starts.shape[1] - 1) * len(self._entry_of_task)
        nearby = np.empty(len(spans) * min(most_rows, every_key), NEARBY)
        nearby_starts = np.zeros(len(starts) + 1, np.int64)
        _sum_neighbours(rows, starts, neighbours, self._entry_of_task, nearby, nearby_starts)

        trade_at, nearby_at = trade_starts.tolist(), nearby_starts.tolist()
        return [
            Fill(
                outcomes[begin:end],
                named[trade_at[node] : trade_at[node + 1]],
                nearby[nearby_at[node] : nearby_at[node + 1]],
            )
            for node, (begin, end) in enumerate(spans)
        ]


@compiled
def _sum_neighbours(
    rows: np.ndarray,  # ORDER
    starts: np.ndarray,  # [node, replica + 1]
    neighbours: np.ndarray,
    entry_of_task: np.ndarray,  # [task], −1 before and after
    nearby: np.ndarray,  # NEARBY, filled in node by node
    nearby_starts: np.ndarray,  # [node + 1], filled in
) -> None:
    """For each node and task, count the neighbours that will hold it and those that lacked it."""
    written = 0
    for node in range(len(starts)):
        for replica in range(starts.shape[1] - 1):
            first = written
            for neighbour in neighbours[node]:
                if neighbour == NOBODY:
                    continue
                for i in range(starts[neighbour, replica], starts[neighbour, replica + 1]):
                    row = rows[i]
                    if row.cached and not row.keep:
                        continue
                    if entry_of_task[row.task] < 0:
                        entry_of_task[row.task], entry = written, nearby[written]
                        entry.task, entry.replica = row.task, replica
                        entry.copies, entry.wanted = 0, 0
                        written += 1
                    entry = nearby[entry_of_task[row.task]]
                    entry.copies += row.keep != 0
                    entry.wanted += row.cached == 0
            for i in range(first, written):
                entry_of_task[nearby[i].task] = -1
        nearby_starts[node + 1] = written
