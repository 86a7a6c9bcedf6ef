"""The vote on a slot's trades, without its signatures (docs/ledger.md).

A trade names its buyer and its candidates, of whom the seller is one. Each checks it against its
own order, and the trade is paid only if the buyer, the seller and over two thirds of the
candidates endorse it.
"""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.market.book import NO_ROW, find_row, interest
from edgefed.market.messages import COMPUTED, JOINED, SHARED, Fill
from edgefed.world import World

# Why a node rejects a trade. Zero is no objection.
NOT_ORDERED, NOT_OFFERED, WRONG_TERMS, LOWER_QUOTE = range(1, 5)

# A node's stand on a trade that names it.
ENDORSES, SILENT, REJECTS, QUOTES_LOWER = range(4)

# A trade's mark. Any but PAID makes it void, and of several causes the first here is recorded.
PAID, BUYER_REJECTS, SELLER_REJECTS, UNDERCUT, BUYER_SILENT, SELLER_SILENT, TOO_FEW = range(7)
BUYER_AT_FAULT, SELLER_AT_FAULT = (BUYER_REJECTS, BUYER_SILENT), (SELLER_REJECTS, SELLER_SILENT)


class Objections(NamedTuple):
    """What one node holds against each of the trades that name it."""

    causes: np.ndarray  # uint8
    quotes: np.ndarray  # its own price, where the cause is LOWER_QUOTE

    def stands(self) -> np.ndarray:
        rejection = np.where(self.causes == LOWER_QUOTE, QUOTES_LOWER, REJECTS)
        return np.where(self.causes, rejection, ENDORSES)


def check_trades(world: World, node: int, order: np.ndarray, fill: Fill) -> Objections:
    """Hold the trades in a node's fill against its own order and the contract."""
    trades, catalogue = fill.trades, world.catalogue
    rows, q, bits, cycles = np.zeros((4, len(trades)), np.int64)
    own_q = interest(order["requests"], order["replica"])
    _look_up(trades, order, own_q, catalogue.result_bits, catalogue.cycles, rows, q, bits, cycles)
    sizes, quotes = bits, world.contract.share_price(bits, q)
    if (computed := trades["kind"] != SHARED).any():
        sizes = np.where(computed, cycles, bits)
        quotes = np.where(computed, world.contract.compute_price(cycles, q), quotes)

    sells = node not in world.scenario.market.refusing
    causes, bought = np.zeros(len(trades), np.uint8), np.zeros(len(order), np.bool_)
    _judge(node, sells, order, fill.outcomes, trades, rows, q, sizes, quotes, bought, causes)
    return Objections(causes, quotes * (causes == LOWER_QUOTE))


@compiled
def _look_up(
    trades: np.ndarray,
    order: np.ndarray,
    own_q: np.ndarray,  # [row]
    bits_by_task: np.ndarray,
    cycles_by_task: np.ndarray,
    rows: np.ndarray,  # [trade]: this and the rest are zeros, and are filled in
    q: np.ndarray,
    bits: np.ndarray,
    cycles: np.ndarray,
) -> None:
    """Find each trade's row in the order, and its sizes if its task exists."""
    for i, trade in enumerate(trades):
        rows[i] = find_row(order, trade.replica, trade.task)
        if rows[i] != NO_ROW:
            q[i] = own_q[rows[i]]
        if trade.task < len(bits_by_task):
            bits[i], cycles[i] = bits_by_task[trade.task], cycles_by_task[trade.task]


@compiled
def _judge(
    node: int,
    sells: bool,
    order: np.ndarray,
    outcomes: np.ndarray,  # [row]
    trades: np.ndarray,
    rows: np.ndarray,  # [trade]: the node's own row for the task
    q: np.ndarray,  # [trade]: its own interest
    sizes: np.ndarray,  # [trade]: the task's true size
    quotes: np.ndarray,  # [trade]: its own price
    bought: np.ndarray,  # [row], all false
    causes: np.ndarray,  # [trade], filled in
) -> None:
    for i in range(len(trades)):
        trade, at = trades[i], rows[i]
        shared = trade.kind == SHARED
        cached = at != NO_ROW and order[at].cached
        missed = at != NO_ROW and not cached
        computes = missed and outcomes[at].outcome == COMPUTED
        # An order of its own that found no seller is computed too, but was never on offer.
        planned = computes and not order[at].offload
        if trade.size == 0 or trade.size != sizes[i]:
            causes[i] = WRONG_TERMS
        elif trade.buyer == node:
            if not missed or bought[at] or not (shared or order[at].offload):
                causes[i] = NOT_ORDERED
            elif outcomes[at].outcome != trade.kind or outcomes[at].price != trade.price:
                causes[i] = WRONG_TERMS
            else:
                bought[at] = True
        elif not sells or (shared and not cached):
            causes[i] = NOT_OFFERED
        elif trade.seller == node:
            if trade.kind == JOINED and not computes:
                causes[i] = NOT_OFFERED
            elif trade.q != q[i] or trade.price != quotes[i]:
                causes[i] = WRONG_TERMS
        elif quotes[i] < trade.price and (shared or (trade.kind == JOINED and planned)):
            causes[i] = LOWER_QUOTE


def trades_by_party(trades: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the trades that name each node. Candidates must be their buyer's neighbours.

    Node n's are ``places[starts[n]:starts[n + 1]]``, in rising order.
    """
    nodes = len(neighbours)
    most = len(trades) + int(np.bitwise_count(trades["candidates"]).sum())
    parties, places = np.empty(most, np.uint16), np.empty(most, np.int64)
    _list_parties(trades, neighbours, parties, places)
    starts = np.zeros(nodes + 1, np.int64)
    np.bincount(parties, minlength=nodes).cumsum(out=starts[1:])
    return places[parties.argsort(kind="stable")], starts


@compiled
def _list_parties(
    trades: np.ndarray, neighbours: np.ndarray, parties: np.ndarray, places: np.ndarray
) -> None:
    listed = 0
    for i in range(len(trades)):
        buyer = trades[i].buyer
        parties[listed], places[listed] = buyer, i
        listed += 1
        for place in range(neighbours.shape[1]):
            if trades[i].candidates >> np.uint64(place) & np.uint64(1):
                parties[listed], places[listed] = neighbours[buyer, place], i
                listed += 1


def mark_trades(
    trades: np.ndarray, places: np.ndarray, starts: np.ndarray, stands: np.ndarray
) -> np.ndarray:
    """Each trade's mark. `stands` is row for row with the `places` of `trades_by_party`."""
    marks = np.full(len(trades), PAID, np.uint8)
    if not stands.any():  # all endorse
        return marks
    party = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    buys, sells = party == trades["buyer"][places], party == trades["seller"][places]
    candidates = np.bincount(places, ~buys, len(trades))
    endorsers = np.bincount(places, ~buys & (stands == ENDORSES), len(trades))
    marks[3 * endorsers <= 2 * candidates] = TOO_FEW
    by_price_alone = np.isin(trades["kind"][places], (SHARED, JOINED))
    # The cause that is to be recorded is written last.
    for mark, applies in [
        (SELLER_SILENT, sells & (stands == SILENT)),
        (BUYER_SILENT, buys & (stands == SILENT)),
        (UNDERCUT, by_price_alone & (stands == QUOTES_LOWER)),
        (SELLER_REJECTS, sells & (stands >= REJECTS)),
        (BUYER_REJECTS, buys & (stands >= REJECTS)),
    ]:
        marks[places[applies]] = mark
    return marks
