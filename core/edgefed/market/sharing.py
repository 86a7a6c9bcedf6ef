"""Step 2 of a slot: a node buys what it lacks from the neighbour whose copy is cheapest."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.market.book import Book, Copies
from edgefed.market.messages import COMPUTED, OFFLOADED, SHARED
from edgefed.world.topology import NOBODY

# An offer is a price with the seller's place in its low bits, so the least also settles ties.
_PLACE_BITS = 6
_NO_OFFER = np.iinfo(np.int64).max
_DEAREST = (_NO_OFFER >> _PLACE_BITS) - 1


def share_results(
    book: Book,
    copies: Copies,
    prices: np.ndarray,  # [copy]
    neighbours: np.ndarray,
    has_credit: np.ndarray,  # [replica, node]
    scratch: np.ndarray,  # [task, node], zero before and after
) -> np.ndarray:
    """Mark each want SHARED, COMPUTED, or OFFLOADED if it is an order for step 4.

    Returns whether each replica has such orders.
    """
    return _share(
        book.rows, book.outcomes, book.wants, book.want_starts,
        copies.starts, copies.cell, copies.q, prices, neighbours, has_credit, scratch,
    )  # fmt: skip


@compiled
def _share(
    rows: np.ndarray,
    outcomes: np.ndarray,
    wants: np.ndarray,
    want_starts: np.ndarray,
    copy_starts: np.ndarray,
    copy_cell: np.ndarray,
    copy_q: np.ndarray,
    prices: np.ndarray,
    neighbours: np.ndarray,
    has_credit: np.ndarray,
    copy_after: np.ndarray,  # [task, node]: one more than the node's copy of the task, or zero
) -> np.ndarray:
    offers, cells = np.empty(len(prices) + 1, np.int64), copy_after.ravel()
    offers[0] = _NO_OFFER
    has_orders = np.zeros(len(has_credit), np.bool_)
    for replica in range(len(has_credit)):
        for copy in range(copy_starts[replica], copy_starts[replica + 1]):
            cells[copy_cell[copy]] = copy + 1
            offers[copy + 1] = min(int(prices[copy]), _DEAREST) << _PLACE_BITS

        for want in wants[want_starts[replica] : want_starts[replica + 1]]:
            buyer, task, outcome = want.buyer, want.task, outcomes[want.row]
            lowest, holders = _NO_OFFER, np.uint64(0)
            for place in range(neighbours.shape[1]):
                seller = neighbours[buyer, place]
                offer = offers[copy_after[task, seller] if seller > NOBODY else np.uint32(0)]
                holders |= np.uint64(offer != _NO_OFFER) << np.uint64(place)
                lowest = min(offer | place, lowest)
            if has_credit[replica, buyer] and holders:
                want.seller = neighbours[buyer, lowest & (2**_PLACE_BITS - 1)]
                copy = copy_after[task, want.seller] - 1
                want.seller_q, want.candidates = copy_q[copy], holders
                outcome.outcome, outcome.price = SHARED, prices[copy]
            else:
                is_order = has_credit[replica, buyer] and rows[want.row].offload
                want.seller, outcome.outcome = NOBODY, OFFLOADED if is_order else COMPUTED
                has_orders[replica] |= is_order

        for copy in range(copy_starts[replica], copy_starts[replica + 1]):
            cells[copy_cell[copy]] = 0
    return has_orders
