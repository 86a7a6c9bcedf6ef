"""The order book: a slot's rows sorted into what nodes can sell and what they lack.

Indices are unsigned, which spares the compiled loops a test for negative ones at every use.
"""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import FULL_Q
from edgefed.market.messages import HIT, IDLE, OUTCOME, SHARED, TRADE
from edgefed.world.topology import NOBODY

# A row that was requested and is not cached, and the deal that the market finds for it.
WANT = np.dtype(
    [
        ("row", "u4"),
        ("task", "u4"),
        ("replica", "u2"),
        ("buyer", "u2"),
        ("q", "u2"),  # the buyer's own, for when it computes this task for another
        ("seller_q", "u2"),
        ("seller", "i8"),  # or NOBODY
        ("candidates", "u8"),
    ]
)


class Book(NamedTuple):
    rows: np.ndarray  # ORDER
    row_starts: np.ndarray  # [node, replica + 1]
    outcomes: np.ndarray  # OUTCOME, row for row
    wants: np.ndarray  # WANT, by replica, buyer and task
    want_starts: np.ndarray  # [replica + 1]


class Copies(NamedTuple):
    """The cached rows, by replica. Each is for sale."""

    starts: np.ndarray  # [replica + 1]
    cell: np.ndarray  # task × nodes + holder
    result_bits: np.ndarray
    q: np.ndarray


@compiled
def is_valid_order(rows: np.ndarray, replicas: int, kinds: int) -> bool:
    """Whether rows from outside this process are safe to clear."""
    previous = np.int64(-1)
    for row in rows:
        key = np.int64(row.replica) * kinds + np.int64(row.task)
        if row.replica >= replicas or row.task >= kinds or key <= previous:
            return False
        if not 0 < row.link_weight < np.inf or not (row.cached or row.requests > 0):
            return False
        previous = key
    return True


@compiled
def interest(requests: int, all_requests: int) -> int:
    """The q of Eqs. 2 and 6: thousandths of a node's requests in this slot, rounded down."""
    # Exact for counts under 2**43, and several times faster than dividing integers.
    return int(FULL_Q * requests / max(all_requests, 1))


def open_book(
    rows: np.ndarray, lengths: np.ndarray, replicas: int, result_bits: np.ndarray
) -> tuple[Book, Copies]:
    """From the nodes' orders, which stand one after another and have these lengths."""
    outcomes, wants = np.zeros(len(rows), OUTCOME), np.empty(len(rows), WANT)
    row_starts, want_starts, *copies = _sort_rows(
        rows, lengths, replicas, result_bits, outcomes, wants
    )
    return Book(rows, row_starts, outcomes, wants[: want_starts[-1]], want_starts), Copies(*copies)


@compiled
def _sort_rows(
    rows: np.ndarray,
    lengths: np.ndarray,
    replicas: int,
    result_bits: np.ndarray,
    outcomes: np.ndarray,
    wants: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    nodes = len(lengths)
    row_starts, ends = np.empty((nodes, replicas + 1), np.uint32), np.cumsum(lengths)
    for node in range(nodes):
        row_starts[node, 0] = ends[node] - lengths[node]
    want_starts, copy_starts = np.zeros(replicas + 1, np.uint32), np.zeros(replicas + 1, np.uint32)
    cell, terms = np.empty(len(rows), np.uint64), np.empty((2, len(rows)), np.int64)
    wanted = copies = np.uint64(0)
    for replica in range(replicas):
        for node in range(nodes):
            end, all_requests = np.uint64(row_starts[node, replica]), 0
            while np.int64(end) < ends[node] and rows[end].replica == replica:
                all_requests += rows[end].requests
                end += np.uint64(1)
            row_starts[node, replica + 1] = end
            for i in range(row_starts[node, replica], row_starts[node, replica + 1]):
                # Each row goes on both lists and only one moves on: a branch would be a coin toss.
                row, want = rows[i], wants[wanted]
                task, q, cached = row.task, interest(row.requests, all_requests), row.cached
                outcomes[i].outcome = HIT if row.requests else IDLE
                want.row, want.task, want.replica, want.buyer, want.q = i, task, replica, node, q
                cell[copies] = task * nodes + node
                terms[0, copies], terms[1, copies] = result_bits[task], q
                wanted, copies = wanted + np.uint64(not cached), copies + np.uint64(cached)
        want_starts[replica + 1], copy_starts[replica + 1] = wanted, copies
    return row_starts, want_starts, copy_starts, cell, terms[0, :copies], terms[1, :copies]


@compiled
def write_trades(
    outcomes: np.ndarray,
    wants: np.ndarray,
    cycles: np.ndarray,
    result_bits: np.ndarray,
    balances: np.ndarray,
) -> np.ndarray:
    """List the wants' deals as TRADE rows, grouped by seller, and move the money."""
    sales = np.zeros(balances.shape[1] + 1, np.int64)
    for want in wants:
        sales[want.seller + 1] += 1
    sales[0] = 0  # wants with no seller
    next_place = np.cumsum(sales)
    trades: np.ndarray = np.empty(next_place[-1], TRADE)
    for want in wants:
        seller, replica, buyer, task = want.seller, want.replica, want.buyer, want.task
        if seller > NOBODY:
            kind, price = outcomes[want.row].outcome, outcomes[want.row].price
            trade = trades[next_place[seller]]
            next_place[seller] += 1
            trade.replica, trade.buyer, trade.seller, trade.task = replica, buyer, seller, task
            trade.kind, trade.size = kind, result_bits[task] if kind == SHARED else cycles[task]
            trade.q, trade.price, trade.candidates = want.seller_q, price, want.candidates
            balances[replica, buyer] -= price
            balances[replica, seller] += price
    return trades
