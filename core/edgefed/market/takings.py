"""What one round's trades came to. This is the only place where a run sums money."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.market.book import row_keys
from edgefed.market.clearing import Clearing
from edgefed.market.messages import join_rows
from edgefed.market.vote import BUYER_AT_FAULT, SELLER_AT_FAULT
from edgefed.scenario.schedule import Round
from edgefed.world.catalogue import Catalogue

# A purchase that its seller did not deliver, which the buyer then has to compute.
UNDELIVERED = np.dtype(
    [(name, "i8") for name in ("span", "buyer", "kind", "requests", "result_bits", "cycles")]
)


class Takings:
    """Money counts only if its trade was paid."""

    def __init__(self, round_: Round, nodes: int) -> None:
        self.round = round_
        self.spent_micro = np.zeros((round_.spans, nodes), np.int64)
        self.earned_micro = np.zeros((round_.spans, nodes), np.int64)
        self.bought_from = np.zeros((nodes, nodes), np.int64)  # trades, [buyer, seller]
        self.requested_kinds = np.zeros(nodes, np.int64)  # as the broker saw them in the orders
        self.void_trades = 0
        self.unpaid_purchases = np.zeros(nodes, np.int64)
        self.failed_sales = np.zeros(nodes, np.int64)
        self.shut_out_slots = np.zeros(nodes, np.int64)
        self.new_bans: list[tuple[int, int, int]] = []  # node, first slot, slots
        self._undelivered = [np.empty(0, UNDELIVERED)]  # a table for each slot that had any

    def add_paid(self, slot: int, clearing: Clearing, paid: np.ndarray) -> None:
        span = self.round.span_of(slot)
        _add_up(
            paid, self.spent_micro[span], self.earned_micro[span], self.bought_from,
            clearing.rows, clearing.starts, self.requested_kinds,
        )  # fmt: skip

    def add_void(
        self,
        slot: int,
        clearing: Clearing,
        void: np.ndarray,
        marks: np.ndarray,
        catalogue: Catalogue,
    ) -> np.ndarray:
        """Returns the nodes that caused these trades to be void."""
        unpaid = void[np.isin(marks, BUYER_AT_FAULT)]
        failed = void[np.isin(marks, SELLER_AT_FAULT)]
        self.void_trades += len(void)
        np.add.at(self.unpaid_purchases, unpaid["buyer"], 1)
        np.add.at(self.failed_sales, failed["seller"], 1)

        lost = np.empty(len(failed), UNDELIVERED)
        lost["span"] = self.round.span_of(slot)
        lost["buyer"], lost["kind"] = failed["buyer"], failed["kind"]
        lost["result_bits"] = catalogue.result_bits[failed["task"]]
        lost["cycles"] = catalogue.cycles[failed["task"]]
        for buyer in np.unique(failed["buyer"]):
            order = clearing.rows[slice(*clearing.starts[buyer, [0, -1]])]
            own = failed["buyer"] == buyer
            rows = row_keys(order).searchsorted(row_keys(failed[own]))
            lost["requests"][own] = order["requests"][rows]
        self._undelivered.append(lost)
        return np.union1d(unpaid["buyer"], failed["seller"])

    def undelivered_to(self, buyer: int) -> np.ndarray:
        self._undelivered = [join_rows(self._undelivered, UNDELIVERED)]
        return self._undelivered[0][self._undelivered[0]["buyer"] == buyer]


@compiled
def _add_up(
    paid: np.ndarray,
    spent_micro: np.ndarray,
    earned_micro: np.ndarray,
    bought_from: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    requested_kinds: np.ndarray,
) -> None:
    for trade in paid:
        spent_micro[trade.buyer] += trade.price
        earned_micro[trade.seller] += trade.price
        bought_from[trade.buyer, trade.seller] += 1
    for node in range(len(starts)):
        for i in range(starts[node, 0], starts[node, -1]):
            requested_kinds[node] += rows[i].requests > 0
