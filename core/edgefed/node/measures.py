"""Counting what happened to a node, and turning counts into the reported measures."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields

import numpy as np

from edgefed.contracts import MICRO
from edgefed.market.messages import OUTCOME_NAMES, Fill
from edgefed.policies.interface import Result


@dataclass
class Tally:
    """One node's sums over a round, for all replicas."""

    # Over the measured slots:
    node_slots: int = 0
    cost: float = 0.0
    device_cost: float = 0.0
    reward: float = 0.0
    income_micro: int = 0
    late: int = 0
    outcomes: list[int] = field(default_factory=lambda: [0] * len(OUTCOME_NAMES))
    # Over every slot, as in the ledger:
    bought: int = 0
    spent_micro: int = 0
    earned_micro: int = 0

    @property
    def requested(self) -> int:
        """Requested kinds: a task counts once a slot, however many users asked."""
        return sum(self.outcomes[1:])

    @property
    def contribution(self) -> float:
        """The average cumulative reward of Eqs. 28 and 29."""
        return self.reward / self.requested if self.requested else 0.0

    def measures(self) -> dict[str, float]:
        """Costs and income per node and slot, and rates as shares of the requested kinds."""
        slots, requested = max(self.node_slots, 1), max(self.requested, 1)
        _, hit, computed, shared, joined, offloaded = self.outcomes
        return {
            "cost": self.cost / slots,
            "income": self.income_micro / MICRO / slots,
            "device_cost": self.device_cost / slots,
            "reward": self.reward / slots,
            "own_hit_rate": hit / requested,
            "shared_rate": shared / requested,
            "miss_rate": (computed + joined + offloaded) / requested,
            "joined_rate": joined / requested,
            "offloaded_rate": offloaded / requested,
            "late_rate": self.late / requested,
        }


def total(tallies: Iterable[Tally]) -> Tally:
    result = Tally()
    for tally in tallies:
        for name in (each.name for each in fields(Tally)):
            setattr(result, name, np.add(getattr(result, name), getattr(tally, name)).tolist())
    return result


class Meter:
    """Adds a node's slots to a tally."""

    def __init__(self, node: int, nodes: int) -> None:
        self._node = node
        self._tally = Tally()
        self._outcomes = np.zeros(len(OUTCOME_NAMES), np.int64)
        self.bought_from = np.zeros(nodes, np.int64)  # trades with each seller, in every slot

    def add(self, result: Result, fill: Fill, device_cost: float, measured: bool) -> None:
        tally, trades = self._tally, fill.trades
        bought, prices = trades["buyer"] == self._node, trades["price"]
        earned = int(prices[trades["seller"] == self._node].sum())
        self.bought_from += np.bincount(trades["seller"][bought], minlength=len(self.bought_from))
        tally.spent_micro += int(prices[bought].sum())
        tally.earned_micro += earned
        if measured:
            self._outcomes += np.bincount(result.outcome, minlength=len(OUTCOME_NAMES))
            tally.node_slots += len(result.reward)
            tally.cost += float(result.replica_cost.sum())
            tally.device_cost += device_cost
            tally.reward += float(result.reward.sum())
            tally.income_micro += earned
            tally.late += int(result.late.sum())

    def tally(self) -> Tally:
        self._tally.outcomes = self._outcomes.tolist()
        self._tally.bought = int(self.bought_from.sum())
        return self._tally
