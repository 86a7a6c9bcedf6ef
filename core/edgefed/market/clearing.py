"""The market of one slot: who buys what from whom (docs/model.md, steps 2 to 4).

Clearing depends only on the slot's orders and the balances, so a broker that restarts, or a node
that rejoins, has nothing to catch up on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgefed.contracts import Contract
from edgefed.market.book import open_book, write_trades
from edgefed.market.messages import ORDER, join_rows
from edgefed.market.offloading import Offloading
from edgefed.market.sharing import share_results
from edgefed.scenario.costs import Costs
from edgefed.scenario.trading import Trading
from edgefed.world import World
from edgefed.world.catalogue import Catalogue
from edgefed.world.topology import NOBODY, Topology

_NO_ORDER = np.empty(0, ORDER)


class Clearing(NamedTuple):
    """A cleared slot. The orders of all nodes stand one after another in `rows`."""

    rows: np.ndarray  # ORDER
    starts: np.ndarray  # [node, replica + 1]: where each replica's rows begin
    neighbours: np.ndarray  # as in Topology, with NOBODY for those absent or refusing to sell
    outcomes: np.ndarray  # OUTCOME, row for row
    trades: np.ndarray  # TRADE


class Market:
    """Clears the slots of one phase and keeps its balances, in micro-credits [replica, node]."""

    def __init__(
        self,
        catalogue: Catalogue,
        topology: Topology,
        cpu_hz: np.ndarray,
        costs: Costs,
        trading: Trading,
        contract: Contract,
        replicas: int,
    ) -> None:
        self._catalogue, self._contract = catalogue, contract
        self.balances = np.zeros((replicas, len(cpu_hz)), np.int64)
        limit = trading.credit_limit_micro
        self._lowest_balance = np.iinfo(np.int64).min if limit is None else -limit
        self._neighbours = _without(topology.neighbours, trading.refusing)
        self._offloading = Offloading(catalogue, topology.distance_m, cpu_hz, costs, contract)
        # Zero between replicas. Pages that no slot touches are never allocated.
        self._scratch = np.zeros((catalogue.kinds, len(cpu_hz)), np.uint32)

    def clear(self, slot: int, orders: Sequence[np.ndarray | None]) -> Clearing:
        """Clear one order for each node, or None for a node that is absent."""
        absent = [node for node, order in enumerate(orders) if order is None]
        neighbours = _without(self._neighbours, absent) if absent else self._neighbours
        tables = [_NO_ORDER if order is None else order for order in orders]
        rows, lengths = join_rows(tables, ORDER), np.array([len(table) for table in tables])
        book, copies = open_book(rows, lengths, len(self.balances), self._catalogue.result_bits)

        prices = self._contract.share_price(copies.result_bits, copies.q)
        has_credit = self.balances >= self._lowest_balance
        has_orders = share_results(book, copies, prices, neighbours, has_credit, self._scratch)
        if has_orders.any():
            self._offloading.place_orders(slot, has_orders, book, neighbours, self._scratch)
        trades = write_trades(book.outcomes, book.wants, *self._catalogue[1:], self.balances)
        return Clearing(rows, book.row_starts, neighbours, book.outcomes, trades)


def open_market(world: World, replicas: int) -> Market:
    costs, trading = world.scenario.costs, world.scenario.market
    return Market(
        world.catalogue, world.topology, world.cpu_hz, costs, trading, world.contract, replicas
    )


def _without(neighbours: np.ndarray, sellers: Sequence[int]) -> np.ndarray:
    return np.where(np.isin(neighbours, sellers), NOBODY, neighbours)
