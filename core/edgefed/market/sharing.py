"""Step 2 of a slot: a node buys what it lacks from the neighbour whose copy is cheapest."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.market.book import NO_ROW, enter_rows, erase_rows
from edgefed.market.messages import COMPUTED, HIT, IDLE, OFFLOADED, SHARED
from edgefed.world.topology import NOBODY


@compiled
def share_results(
    rows: np.ndarray,  # the next six are a Book's
    task: np.ndarray,
    starts: np.ndarray,
    q: np.ndarray,
    outcomes: np.ndarray,
    deals: np.ndarray,
    quotes: np.ndarray,  # [row]: what the row's node would charge for its copy
    neighbours: np.ndarray,
    may_buy: np.ndarray,  # [replica, node]
    row_of: np.ndarray,  # [task, node], NO_ROW before and after
) -> int:
    """Give each row its outcome. OFFLOADED marks an order for step 4; returns their number."""
    orders = 0
    for replica in range(len(may_buy)):
        enter_rows(row_of, task, starts, replica)
        for buyer in range(len(starts)):
            for i in range(starts[buyer, replica], starts[buyer, replica + 1]):
                outcome, deal = outcomes[i], deals[i]
                if rows[i].cached:
                    outcome.outcome = HIT if rows[i].requests else IDLE
                    continue
                outcome.outcome = COMPUTED
                if not may_buy[replica, buyer]:
                    continue
                for place in range(neighbours.shape[1]):
                    seller = neighbours[buyer, place]
                    copy = NO_ROW if seller == NOBODY else row_of[task[i], seller]
                    if copy == NO_ROW or not rows[copy].cached:
                        continue
                    deal.candidates |= np.uint64(1) << np.uint64(place)
                    # Neighbours stand in ring order, so the first of equal offers wins.
                    if outcome.outcome != SHARED or quotes[copy] < outcome.price:
                        outcome.outcome, outcome.price = SHARED, quotes[copy]
                        deal.seller, deal.seller_q = seller, q[copy]
                if outcome.outcome == COMPUTED and rows[i].offload:
                    outcome.outcome = OFFLOADED
                    orders += 1
        erase_rows(row_of, task, starts, replica)
    return orders
