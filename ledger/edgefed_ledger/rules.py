"""The ledger's rules for one slot's trades: their form, their consensus and their money."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import FULL_Q
from edgefed.market.messages import JOINED, OFFLOADED, SHARED
from edgefed.world.topology import NOBODY
from edgefed_protocol.log.records import (
    BUYER_REJECTS,
    BUYER_SILENT,
    PAID,
    SELLER_REJECTS,
    SELLER_SILENT,
    TOO_FEW,
    UNDERCUT,
)

MAX_MONEY = 2**62 - 1  # so that the sum of a balance and a price cannot wrap

# A node's stand on a trade that names it.
ENDORSES, SILENT, REJECTS, QUOTES_LOWER = range(4)

FAULTS = (
    "",
    "has a kind, replica, node, size, q or price out of range",
    "repeats the one before it",
    "is out of order",
    "names a candidate that is not its buyer's neighbour, or a seller that is no candidate",
    "names a node that was absent",
    "was bought by a node that had run out of credit",
)
_RANGE, _REPEAT, _ORDER, _CANDIDATE, _ABSENT, _CREDIT = range(1, len(FAULTS))


@compiled
def first_fault(
    trades: np.ndarray,
    neighbours: np.ndarray,
    present: np.ndarray,  # [node]
    balances: np.ndarray,  # [replica, node], at the start of the slot
    lowest_balance: int,
) -> tuple[int, int]:
    """A trade's index and its place in FAULTS, or zeros. The other rules rely on this check."""
    replicas, nodes = balances.shape
    degree, previous = neighbours.shape[1], (np.int64(-1), np.int64(0), np.int64(0), np.int64(0))
    for i, trade in enumerate(trades):
        in_range = SHARED <= trade.kind <= OFFLOADED and trade.replica < replicas
        in_range &= trade.buyer < nodes and trade.seller < nodes and trade.q <= FULL_Q
        if not (in_range and trade.size > 0 and 0 <= trade.price <= MAX_MONEY):
            return i, _RANGE
        key = (
            np.int64(trade.seller),
            np.int64(trade.replica),
            np.int64(trade.buyer),
            np.int64(trade.task),
        )
        if key <= previous:
            return i, _REPEAT if key == previous else _ORDER
        previous = key
        unread, strangers, sellers, absent = trade.candidates, 0, 0, 1 - present[trade.buyer]
        for place in range(degree):
            named, node = np.int64(unread & np.uint64(1)), neighbours[trade.buyer, place]
            unread >>= np.uint64(1)
            strangers += named * (node == NOBODY)
            sellers += named * (node == trade.seller)
            absent += named * (present[node] == 0)
        if unread or strangers or not sellers:
            return i, _CANDIDATE
        if absent:
            return i, _ABSENT
        if balances[trade.replica, trade.buyer] < lowest_balance:
            return i, _CREDIT
    return 0, 0


@compiled
def mark_trades(
    trades: np.ndarray, places: np.ndarray, starts: np.ndarray, stands: np.ndarray
) -> np.ndarray:
    """Each trade's mark. `stands` is row for row with the `places` of `trades_by_party`."""
    marks = np.full(len(trades), PAID, np.uint8)
    candidates, endorsers = np.zeros(len(trades), np.int64), np.zeros(len(trades), np.int64)
    for node in range(len(starts) - 1):
        for at in range(starts[node], starts[node + 1]):
            i, stand, mark = places[at], stands[at], PAID
            if trades[i].buyer != node:
                candidates[i] += 1
                endorsers[i] += stand == ENDORSES
            if stand == ENDORSES:
                continue
            if trades[i].buyer == node:
                mark = BUYER_SILENT if stand == SILENT else BUYER_REJECTS
            elif trades[i].seller == node:
                mark = SELLER_SILENT if stand == SILENT else SELLER_REJECTS
            elif stand == QUOTES_LOWER and trades[i].kind in (SHARED, JOINED):
                mark = UNDERCUT
            # Of several causes, the lowest mark is the most telling.
            if mark != PAID and (marks[i] == PAID or mark < marks[i]):
                marks[i] = mark
    for i in range(len(trades)):
        if marks[i] == PAID and 3 * endorsers[i] <= 2 * candidates[i]:
            marks[i] = TOO_FEW
    return marks


@compiled
def move_money(
    trades: np.ndarray, marks: np.ndarray, balances: np.ndarray, cleared: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Pay the sound trades in `balances`, and all of them in `cleared`.

    Returns what each node spent and earned, [2, node], and whether every sum stayed in range.
    """
    flows = np.zeros((2, balances.shape[1]), np.int64)
    for i, trade in enumerate(trades):
        replica, buyer, seller = trade.replica, trade.buyer, trade.seller
        paid = trade.price * (marks[i] == PAID)
        cleared[replica, buyer] -= trade.price
        cleared[replica, seller] += trade.price
        balances[replica, buyer] -= paid
        balances[replica, seller] += paid
        flows[0, buyer] += paid
        flows[1, seller] += paid
        debt = -min(cleared[replica, buyer], balances[replica, buyer], -flows[0, buyer])
        wealth = max(cleared[replica, seller], balances[replica, seller], flows[1, seller])
        if max(debt, wealth) > MAX_MONEY:
            return flows, False
    return flows, True
