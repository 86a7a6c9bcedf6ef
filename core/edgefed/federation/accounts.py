"""A run's running totals, and the joining of a node's own tally with the market's takings."""

from typing import Any

import numpy as np

from edgefed.base.snapshot import Checkpointed
from edgefed.contracts import MICRO
from edgefed.market.messages import COMPUTED
from edgefed.market.takings import Takings
from edgefed.node.measures import Tally, tally_rows, total
from edgefed.scenario import Scenario

_FAULTS = "unpaid_purchases", "failed_sales", "shut_out_slots"  # as `Takings` counts them


class Accounts(Checkpointed):
    def __init__(self, nodes: int) -> None:
        self.share_sums = np.zeros(nodes)
        self.books = np.zeros((nodes, 3), np.int64)  # trades bought, micro-credits spent and earned
        self.faults = np.zeros((nodes, len(_FAULTS)), np.int64)
        self.void_trades = self.dropped_updates = self.missed_rounds = 0

    def add(self, takings: Takings) -> None:
        self.books += books_of(takings)
        self.faults += np.transpose([getattr(takings, name) for name in _FAULTS])
        self.void_trades += takings.void_trades

    def of(self, node: int) -> dict[str, Any]:
        faults = dict(zip(_FAULTS, self.faults[node].tolist(), strict=True))
        return money(self.books[node]) | faults


def books_of(takings: Takings) -> np.ndarray:  # [node, 3]
    spent_micro, earned_micro = takings.spent_micro.sum(axis=0), takings.earned_micro.sum(axis=0)
    return np.transpose([takings.bought_from.sum(axis=1), spent_micro, earned_micro])


def money(books: np.ndarray) -> dict[str, float]:
    bought, spent_micro, earned_micro = books.tolist()
    return {"trades": bought, "spent": spent_micro / MICRO, "earned": earned_micro / MICRO}


def with_takings(tally: Tally, takings: Takings, node: int, scenario: Scenario) -> Tally:
    """Add the node's money, and the work that undelivered purchases left it with."""
    tally = total([tally])
    tally.sums["spent_micro"] = takings.spent_micro[:, node]
    tally.sums["earned_micro"] = takings.earned_micro[:, node]
    lost = takings.undelivered_to(node)
    if not len(lost):
        return tally

    # The buyer computes each of them after its other tasks, with the whole of its CPU.
    costs, spans, nothing = scenario.costs, len(tally.sums), np.zeros(len(lost))
    delay_s = lost["cycles"] / np.full(scenario.network.nodes, scenario.network.cpu_hz)[node]
    energy_j = costs.compute_power_w * delay_s
    late = costs.is_late(delay_s, energy_j)
    sizes = lost["requests"], lost["result_bits"]
    computed = tally_rows(
        spans, lost["span"], np.full(len(lost), COMPUTED), *sizes, delay_s, energy_j, late, costs
    )
    bought = tally_rows(spans, lost["span"], lost["kind"], *sizes, nothing, nothing, nothing, costs)
    for name in ("kinds", "requests", "result_bits"):
        computed.sums[name] -= bought.sums[name]
    return total([tally, computed])
