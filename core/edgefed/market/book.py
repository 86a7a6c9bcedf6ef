"""The order book: all nodes' rows of one slot, and the deal that the market finds for each."""

from collections.abc import Sequence

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import FULL_Q
from edgefed.market.messages import ORDER, OUTCOME, SHARED, TRADE, join_rows
from edgefed.world.catalogue import Catalogue

NO_ROW = -1

# The other side of a row that was bought.
DEAL = np.dtype([("seller", "i8"), ("seller_q", "i8"), ("candidates", "u8")])


class Book:
    def __init__(self, orders: Sequence[np.ndarray], replicas: int) -> None:
        self.rows = join_rows(orders, ORDER)
        self.node = np.arange(len(orders)).repeat([len(order) for order in orders])
        self.task = self.rows["task"].astype(np.int64)
        cache = self.node * replicas + self.rows["replica"]  # each node has one in each replica
        bounds = np.arange(len(orders))[:, None] * replicas + np.arange(replicas + 1)
        self.starts = cache.searchsorted(bounds)  # [node, replica + 1]
        self.q = interest(self.rows["requests"], cache)
        self.outcomes = np.zeros(len(self.rows), OUTCOME)
        self.deals = np.zeros(len(self.rows), DEAL)

    def trades(self, catalogue: Catalogue) -> np.ndarray:
        """The deals as TRADE rows, sorted by seller, replica, buyer and task."""
        bought = (self.outcomes["outcome"] >= SHARED).nonzero()[0]
        # The sort is stable, and the rows already stand in order of buyer and task.
        parties = self.rows["replica"][bought], self.deals["seller"][bought].astype(np.uint16)
        trades = np.empty(len(bought), TRADE)
        _write_trades(
            bought[np.lexsort(parties)], self.rows, self.node, self.outcomes, self.deals,
            catalogue.result_bits, catalogue.cycles, trades,
        )  # fmt: skip
        return trades


@compiled
def _write_trades(
    bought: np.ndarray,
    rows: np.ndarray,
    node: np.ndarray,
    outcomes: np.ndarray,
    deals: np.ndarray,
    result_bits: np.ndarray,
    cycles: np.ndarray,
    trades: np.ndarray,
) -> None:
    for place in range(len(bought)):
        trade, i = trades[place], bought[place]
        trade.kind, trade.price = outcomes[i].outcome, outcomes[i].price
        trade.replica, trade.buyer, trade.task = rows[i].replica, node[i], rows[i].task
        trade.seller, trade.q = deals[i].seller, deals[i].seller_q
        trade.candidates = deals[i].candidates
        trade.size = result_bits[trade.task] if trade.kind == SHARED else cycles[trade.task]


@compiled
def enter_rows(row_of: np.ndarray, task: np.ndarray, starts: np.ndarray, replica: int) -> None:
    """Enter one replica's rows in the lookup table `row_of` [task, node]."""
    for node in range(len(starts)):
        for i in range(starts[node, replica], starts[node, replica + 1]):
            row_of[task[i], node] = i


@compiled
def erase_rows(row_of: np.ndarray, task: np.ndarray, starts: np.ndarray, replica: int) -> None:
    for node in range(len(starts)):
        for i in range(starts[node, replica], starts[node, replica + 1]):
            row_of[task[i], node] = NO_ROW


def interest(requests: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The q of Eqs. 2 and 6: each row's thousandths of its group's requests, rounded down."""
    all_requests = np.bincount(group, requests).astype(np.int64)
    return FULL_Q * requests.astype(np.int64) // np.maximum(all_requests, 1)[group]


@compiled
def find_row(order: np.ndarray, replica: int, task: int) -> int:
    """The task's row in a valid order, or NO_ROW, by bisection."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        if (order[middle].replica, order[middle].task) < (replica, task):
            low = middle + 1
        else:
            high = middle
    found = low < len(order) and (order[low].replica, order[low].task) == (replica, task)
    return low if found else NO_ROW


@compiled
def find_rows(order: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`find_row` for each row of another order, or for each trade."""
    rows = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        rows[i] = find_row(order, wanted[i].replica, wanted[i].task)
    return rows


def row_keys(table: np.ndarray) -> np.ndarray:
    """One number for each row's replica and task, which rises along a valid order."""
    return table["replica"].astype(np.int64) << 32 | table["task"]


@compiled
def is_valid_order(rows: np.ndarray, replicas: int, kinds: int) -> bool:
    """Whether rows from outside this process are safe to clear."""
    last_key = -1
    for row in rows:
        key = row.replica * kinds + row.task
        in_range = row.replica < replicas and row.task < kinds and 0 < row.link_weight < np.inf
        if not (in_range and key > last_key and (row.cached or row.requests > 0)):
            return False
        last_key = key
    return True
