"""The market of one slot: who buys what from whom (docs/model.md, steps 2 to 4).

Clearing depends only on the slot's orders and the balances, so a broker that restarts, or a node
that rejoins, has nothing to catch up on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgefed.contracts import Contract
from edgefed.market.book import NO_ROW, Book
from edgefed.market.messages import ORDER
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
        self._row_of = np.full((catalogue.kinds, len(cpu_hz)), NO_ROW, np.int32)

    def clear(
        self, slot: int, orders: Sequence[np.ndarray | None], shut_out: Sequence[int] = ()
    ) -> Clearing:
        """Clear one order for each node, or None for a node that is absent.

        Nodes that are `shut_out` serve their own requests, and neither buy nor sell.
        """
        neighbours = self._neighbours
        if outside := [*shut_out, *(node for node, order in enumerate(orders) if order is None)]:
            neighbours = _without(neighbours, outside)
            neighbours[outside] = NOBODY
        tables = [_NO_ORDER if order is None else order for order in orders]
        book = Book(tables, len(self.balances))

        quotes = self._contract.share_price(self._catalogue.result_bits[book.task], book.q)
        may_buy = self.balances >= self._lowest_balance
        columns = book.rows, book.task, book.starts, book.q, book.outcomes, book.deals
        if share_results(*columns, quotes, neighbours, may_buy, self._row_of):
            self._offloading.place_orders(slot, book, neighbours, self._row_of)
        trades = book.trades(self._catalogue)
        transfer(self.balances, trades, "buyer", "seller")
        return Clearing(book.rows, book.starts, neighbours, book.outcomes, trades)


def transfer(balances: np.ndarray, trades: np.ndarray, payer: str, payee: str) -> None:
    """Move each trade's price between two of its parties, in balances [replica, node]."""
    first_account = trades["replica"].astype(np.int64) * balances.shape[1]
    prices, accounts = trades["price"].copy(), balances.reshape(-1)
    np.subtract.at(accounts, first_account + trades[payer], prices)
    np.add.at(accounts, first_account + trades[payee], prices)


def open_market(world: World, replicas: int) -> Market:
    costs, trading = world.scenario.costs, world.scenario.market
    return Market(
        world.catalogue, world.topology, world.cpu_hz, costs, trading, world.contract, replicas
    )


def _without(neighbours: np.ndarray, sellers: Sequence[int]) -> np.ndarray:
    return np.where(np.isin(neighbours, sellers), NOBODY, neighbours)
