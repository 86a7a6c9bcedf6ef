"""The market of one slot: who buys what from whom (docs/model.md, steps 2 to 4).

Clearing depends only on the slot's orders and the balances, so a broker that restarts, or a node
that rejoins, has nothing to catch up on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgefed.catalogue import Catalogue
from edgefed.compiled import compiled, inlined
from edgefed.contracts import FULL_Q, MICRO, Contract
from edgefed.scenario import Costs, Trading
from edgefed.slot import (
    COMPUTED,
    HIT,
    IDLE,
    JOINED,
    OFFLOADED,
    ORDER,
    OUTCOME,
    SHARED,
    TRADE,
    join_rows,
)
from edgefed.topology import NOBODY, Topology

_NO_OFFER = np.iinfo(np.int64).max
_NO_ORDER = np.empty(0, ORDER)


class Clearing(NamedTuple):
    """A cleared slot. The orders of all nodes stand one after another in `rows`."""

    rows: np.ndarray  # ORDER
    starts: np.ndarray  # [node, replica + 1]: where each replica's rows begin
    neighbours: np.ndarray  # as in Topology, with NOBODY for those absent or refusing to sell
    outcomes: np.ndarray  # OUTCOME, row for row
    trades: np.ndarray  # TRADE


class _Links(NamedTuple):
    neighbours: np.ndarray
    snr_hz: np.ndarray  # [buyer, place]: signal to noise on one hertz
    bandwidth_hz: float
    cost_per_s: float


class _Quotes(NamedTuple):
    """What each row's node would charge for that row's task."""

    q: np.ndarray
    share: np.ndarray
    compute: np.ndarray
    base_compute: np.ndarray  # [task]: the price of a seller that was not asked for it


class _Deals(NamedTuple):
    """What a trade needs beyond its row's outcome."""

    buyer: np.ndarray
    seller: np.ndarray
    q: np.ndarray
    candidates: np.ndarray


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
        nodes = len(cpu_hz)
        self.catalogue, self.contract = catalogue, contract
        self.balances = np.zeros((replicas, nodes), np.int64)
        limit = trading.credit_limit_micro
        self._lowest_balance = -_NO_OFFER if limit is None else -limit
        self._capacity_cycles = cpu_hz * costs.deadline_s
        self._base_compute = contract.compute_price(
            catalogue.cycles, np.zeros(catalogue.kinds, np.int64)
        )
        signal_w = costs.transmit_power_w * costs.channel_gain_squared
        with np.errstate(divide="ignore"):
            snr_hz = signal_w / (costs.noise_w_per_hz * topology.distance_m)
        links = _Links(topology.neighbours, snr_hz, costs.bandwidth_hz, costs.per_transfer_s)
        self._links = _without(links, trading.refusing)
        # Scratch, zero between replicas. Pages that no slot touches are never allocated.
        self._row_after = np.zeros((catalogue.kinds, nodes), np.int32)

    def clear(self, slot: int, orders: Sequence[np.ndarray | None]) -> Clearing:
        """Clear one order for each node, or None for a node that is absent."""
        tables = [_NO_ORDER if order is None else order for order in orders]
        absent = [node for node, order in enumerate(orders) if order is None]
        links = _without(self._links, absent) if absent else self._links
        rows = join_rows(tables, ORDER)
        starts, q, result_bits, cycles = _index_rows(
            rows,
            np.array([len(table) for table in tables]),
            len(self.balances),
            *self.catalogue[1:],
        )
        share, compute = self.contract.share_price, self.contract.compute_price
        quotes = _Quotes(q, share(result_bits, q), compute(cycles, q), self._base_compute)
        outcomes, trades = np.zeros(len(rows), OUTCOME), np.empty(len(rows), TRADE)
        # Plain tuples: numba takes far longer to recognise named ones.
        count = _clear(
            slot,
            rows,
            starts,
            tuple(self.catalogue),
            tuple(links),
            tuple(quotes),
            self._capacity_cycles,
            self._lowest_balance,
            self._row_after,
            self.balances,
            outcomes,
            trades,
        )
        return Clearing(rows, starts, links.neighbours, outcomes, trades[:count])


def _without(links: _Links, sellers: Sequence[int]) -> _Links:
    neighbours = np.where(np.isin(links.neighbours, sellers), NOBODY, links.neighbours)
    return links._replace(neighbours=neighbours)


@compiled
def is_valid_order(rows: np.ndarray, replicas: int, kinds: int) -> bool:
    """Whether rows from outside this process are safe to clear."""
    previous = np.int64(-1)
    for row in rows:
        key = np.int64(row.replica) * kinds + np.int64(row.task)
        if row.replica >= replicas or row.task >= kinds or key <= previous:
            return False
        if not 0 < row.link_weight < np.inf or not (row.cached or row.requests > 0):
            return False
        previous = key
    return True


@compiled
def interest(requests: int, all_requests: int) -> int:
    """The q of Eqs. 2 and 6: thousandths of a node's requests in this slot, rounded down."""
    # Exact for counts under 2**43, and several times faster than dividing integers.
    return int(FULL_Q * requests / max(all_requests, 1))


@compiled
def _index_rows(
    rows: np.ndarray,
    lengths: np.ndarray,
    replicas: int,
    cycles: np.ndarray,
    result_bits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    starts = np.empty((len(lengths), replicas + 1), np.int64)
    columns = np.empty((3, len(rows)), np.int64)
    i = 0
    for node in range(len(lengths)):
        end = i + lengths[node]
        for replica in range(replicas):
            starts[node, replica], all_requests = i, 0
            while i < end and rows[i].replica == replica:
                all_requests += rows[i].requests
                i += 1
            for j in range(starts[node, replica], i):
                columns[0, j] = interest(rows[j].requests, all_requests)
                columns[1, j], columns[2, j] = result_bits[rows[j].task], cycles[rows[j].task]
        starts[node, replicas] = i
    return starts, columns[0], columns[1], columns[2]


@compiled
def _clear(
    slot: int,
    rows: np.ndarray,
    starts: np.ndarray,
    catalogue_fields: tuple,
    link_fields: tuple,
    quote_fields: tuple,
    capacity_cycles: np.ndarray,
    lowest_balance: int,
    row_after: np.ndarray,  # [task, node]: one more than the node's row for the task, or zero
    balances: np.ndarray,
    outcomes: np.ndarray,
    trades: np.ndarray,
) -> int:
    catalogue, links = Catalogue(*catalogue_fields), _Links(*link_fields)
    quotes = _Quotes(*quote_fields)
    deals = _Deals(
        np.empty(len(rows), np.int32),
        np.empty(len(rows), np.int32),
        np.empty(len(rows), np.int32),
        np.empty(len(rows), np.uint64),
    )
    replicas, nodes = balances.shape
    offers = np.empty(len(rows) + 1, np.int64)  # indexed by row_after
    offers[0] = _NO_OFFER
    spare_cycles, ordered_weight = np.empty(nodes), np.empty(nodes)
    # The rows that are not cached, by replica and buyer. Most steps look at no others.
    wants, want_starts, wanted = np.empty(len(rows) + 1, np.int64), np.empty(nodes + 1, np.int64), 0
    for replica in range(replicas):
        want_starts[0] = wanted
        for node in range(nodes):
            for i in range(starts[node, replica], starts[node, replica + 1]):
                row_after[rows[i].task, node] = i + 1
                offers[i + 1] = quotes.share[i] if rows[i].cached else _NO_OFFER
                outcomes[i].outcome = HIT if rows[i].requests else IDLE
                wants[wanted] = i
                wanted += not rows[i].cached
            want_starts[node + 1] = wanted

        # Steps 2 and 3: shared results, and the misses that stay at home.
        for buyer in range(nodes):
            has_credit = balances[replica, buyer] >= lowest_balance
            spare_cycles[buyer], ordered_weight[buyer] = capacity_cycles[buyer], 0.0
            for want in range(want_starts[buyer], want_starts[buyer + 1]):
                i = wants[want]
                row = rows[i]
                deals.buyer[i], deals.seller[i], deals.candidates[i] = buyer, NOBODY, 0
                price, seller, candidates = _cheapest_copy(
                    buyer, row.task, links, row_after, offers
                )
                if has_credit and seller != NOBODY:
                    source = row_after[row.task, seller] - 1
                    outcomes[i].outcome, outcomes[i].price = SHARED, price
                    outcomes[source].buyers += 1
                    deals.seller[i], deals.q[i] = seller, quotes.q[source]
                    deals.candidates[i] = candidates
                elif has_credit and row.offload:
                    outcomes[i].outcome = OFFLOADED  # an order, until step 4 places it
                    ordered_weight[buyer] += row.link_weight
                else:
                    outcomes[i].outcome = COMPUTED
                    spare_cycles[buyer] -= catalogue.cycles[row.task]

        # Step 4. No neighbour caches an ordered task, so any offer for it is to join.
        for want in range(want_starts[0], wanted):
            i = wants[want]
            offers[i + 1] = quotes.compute[i] if outcomes[i].outcome == COMPUTED else _NO_OFFER
        for turn in range(nodes):
            buyer = (slot + turn) % nodes
            for want in range(want_starts[buyer], want_starts[buyer + 1]):
                i = wants[want]
                if outcomes[i].outcome == OFFLOADED:
                    link_share = rows[i].link_weight / ordered_weight[buyer]
                    _place_order(
                        i, buyer, rows[i].task, link_share, catalogue, links, quotes,
                        row_after, offers, spare_cycles, outcomes, deals,
                    )  # fmt: skip

        for node in range(nodes):
            for i in range(starts[node, replica], starts[node, replica + 1]):
                row_after[rows[i].task, node] = 0
    return _record_trades(rows, wants[:wanted], catalogue, outcomes, deals, balances, trades)


@inlined
def _cheapest_copy(
    buyer: int, task: int, links: _Links, row_after: np.ndarray, offers: np.ndarray
) -> tuple[int, int, np.uint64]:
    lowest, cheapest, holders = _NO_OFFER, NOBODY, np.uint64(0)
    for place in range(links.neighbours.shape[1]):
        seller = links.neighbours[buyer, place]
        if seller != NOBODY:
            offer = offers[row_after[task, seller]]
            holders |= np.uint64(offer != _NO_OFFER) << np.uint64(place)
            cheapest = seller if offer < lowest else cheapest
            lowest = min(offer, lowest)
    return lowest, cheapest, holders


@inlined
def _place_order(
    i: int,
    buyer: int,
    task: int,
    link_share: float,
    catalogue: Catalogue,
    links: _Links,
    quotes: _Quotes,
    row_after: np.ndarray,
    offers: np.ndarray,
    spare_cycles: np.ndarray,
    outcomes: np.ndarray,
    deals: _Deals,
) -> None:
    sellers, all_spare_cycles = 0, 0.0
    for place in range(links.neighbours.shape[1]):
        seller = links.neighbours[buyer, place]
        if seller != NOBODY:
            sellers += 1
            all_spare_cycles += spare_cycles[seller]

    outcome, lowest_cost, band_hz = outcomes[i], np.inf, link_share * links.bandwidth_hz
    outcome.outcome = COMPUTED
    for place in range(links.neighbours.shape[1]):
        seller = links.neighbours[buyer, place]
        # Multiplying keeps the comparison with the mean exact.
        if seller == NOBODY or spare_cycles[seller] * sellers < all_spare_cycles:
            continue
        deals.candidates[i] |= np.uint64(1) << np.uint64(place)
        source = row_after[task, seller] - 1
        price = quotes.compute[source] if source >= 0 else quotes.base_compute[task]
        if offers[source + 1] != _NO_OFFER:
            kind, transfer_s = JOINED, 0.0
        elif spare_cycles[seller] >= catalogue.cycles[task]:
            rate_bps = band_hz * math.log2(1 + links.snr_hz[buyer, place] / band_hz)  # Eq. 9
            kind, transfer_s = OFFLOADED, catalogue.input_bits[task] / rate_bps
        else:
            continue
        cost = price / MICRO + links.cost_per_s * transfer_s
        if cost < lowest_cost:
            lowest_cost = cost
            outcome.outcome, outcome.price, outcome.transfer_s = kind, price, transfer_s
            deals.seller[i], deals.q[i] = seller, quotes.q[source] if source >= 0 else 0

    if outcome.outcome == JOINED:
        outcomes[row_after[task, deals.seller[i]] - 1].buyers += 1
    else:
        worker = deals.seller[i] if outcome.outcome == OFFLOADED else buyer
        spare_cycles[worker] -= catalogue.cycles[task]


@compiled
def _record_trades(
    rows: np.ndarray,
    wants: np.ndarray,
    catalogue: Catalogue,
    outcomes: np.ndarray,
    deals: _Deals,
    balances: np.ndarray,
    trades: np.ndarray,
) -> int:
    """Write the trades grouped by seller, move the money, and return how many there are."""
    sales = np.zeros(balances.shape[1] + 1, np.int64)
    for i in wants:
        sales[deals.seller[i] + 1] += 1
    sales[0] = 0  # rows with no seller
    next_place = np.cumsum(sales)
    for i in wants:
        buyer, seller, replica, task = (
            deals.buyer[i],
            deals.seller[i],
            rows[i].replica,
            rows[i].task,
        )
        if seller == NOBODY:
            continue
        trade = trades[next_place[seller]]
        next_place[seller] += 1
        trade.kind, trade.price = outcomes[i].outcome, outcomes[i].price
        trade.replica, trade.buyer, trade.seller, trade.task = replica, buyer, seller, task
        trade.size = catalogue.result_bits[task] if trade.kind == SHARED else catalogue.cycles[task]
        trade.q, trade.candidates = deals.q[i], deals.candidates[i]
        balances[replica, buyer] -= trade.price
        balances[replica, seller] += trade.price
    return next_place[-1]
