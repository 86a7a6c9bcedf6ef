"""Steps 3 and 4 of a slot: buyers take turns to place their orders with idle neighbours."""

import math

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import MICRO, Contract
from edgefed.market.book import NO_ROW, Book, enter_rows, erase_rows
from edgefed.market.messages import COMPUTED, JOINED, OFFLOADED
from edgefed.scenario.costs import Costs
from edgefed.world.catalogue import Catalogue
from edgefed.world.topology import NOBODY


class Offloading:
    def __init__(
        self,
        catalogue: Catalogue,
        distance_m: np.ndarray,  # [buyer, place]
        cpu_hz: np.ndarray,
        costs: Costs,
        contract: Contract,
    ) -> None:
        self._catalogue, self._costs, self._contract = catalogue, costs, contract
        self._base_price = contract.compute_price(catalogue.cycles, np.zeros_like(catalogue.cycles))
        self._capacity_cycles = cpu_hz * costs.deadline_s
        signal_w = costs.transmit_power_w * costs.channel_gain_squared
        with np.errstate(divide="ignore"):
            self._snr_hz = signal_w / (costs.noise_w_per_hz * distance_m)  # on a band of 1 Hz

    def place_orders(
        self, slot: int, book: Book, neighbours: np.ndarray, row_of: np.ndarray
    ) -> None:
        """Each row that is marked OFFLOADED ends joined, offloaded, or computed by its own node."""
        nodes, replicas = book.starts.shape[0], book.starts.shape[1] - 1
        outcome, replica = book.outcomes["outcome"], book.rows["replica"].astype(np.int64)
        cycles, link = self._catalogue.cycles[book.task], replica * nodes + book.node
        # Noted now, because an order that falls back home is computed too, but cannot be joined.
        planned = outcome == COMPUTED
        planned_cycles = np.bincount(link, planned * cycles, replicas * nodes)
        spare_cycles = self._capacity_cycles - planned_cycles.reshape(replicas, nodes)

        orders = (outcome == OFFLOADED).nonzero()[0]
        orders = orders[np.lexsort(((book.node[orders] - slot) % nodes, replica[orders]))]
        weight, link = book.rows["link_weight"][orders], link[orders]
        band_hz = weight / np.bincount(link, weight)[link] * self._costs.bandwidth_hz
        _take_turns(
            orders, replica[orders].searchsorted(np.arange(replicas + 1)), band_hz,
            book.node, book.task, book.starts, book.q, book.outcomes, book.deals,
            planned, cycles, self._contract.compute_price(cycles, book.q),
            self._base_price, self._catalogue.input_bits,
            neighbours, self._snr_hz, self._costs.per_transfer_s, spare_cycles, row_of,
        )  # fmt: skip


@compiled
def _take_turns(
    orders: np.ndarray,  # rows, by replica and then in the order of turns
    order_starts: np.ndarray,  # [replica + 1]
    band_hz: np.ndarray,  # [order]: its share of its buyer's link
    node: np.ndarray,  # the next six are a Book's
    task: np.ndarray,
    starts: np.ndarray,
    q: np.ndarray,
    outcomes: np.ndarray,
    deals: np.ndarray,
    planned: np.ndarray,  # [row]
    cycles: np.ndarray,  # [row]
    quotes: np.ndarray,  # [row]: what the row's node would charge to compute its task
    base_price: np.ndarray,  # [task]: the same, from a node with no row for it
    input_bits: np.ndarray,  # [task]
    neighbours: np.ndarray,  # [buyer, place]
    snr_hz: np.ndarray,  # [buyer, place]
    cost_per_s: float,
    spare_cycles: np.ndarray,  # [replica, node]
    row_of: np.ndarray,  # [task, node], NO_ROW before and after
) -> None:
    for replica in range(len(spare_cycles)):
        enter_rows(row_of, task, starts, replica)
        for order in range(order_starts[replica], order_starts[replica + 1]):
            i, spare = orders[order], spare_cycles[replica]
            buyer, outcome, deal = node[i], outcomes[i], deals[i]
            sellers, all_spare_cycles = 0, 0.0
            for seller in neighbours[buyer]:
                if seller != NOBODY:
                    sellers += 1
                    all_spare_cycles += spare[seller]

            outcome.outcome, lowest_cost = COMPUTED, np.inf
            for place in range(neighbours.shape[1]):
                seller = neighbours[buyer, place]
                # Multiplying keeps the comparison with the neighbours' mean exact.
                if seller == NOBODY or spare[seller] * sellers < all_spare_cycles:
                    continue
                deal.candidates |= np.uint64(1) << np.uint64(place)
                own = row_of[task[i], seller]
                if own != NO_ROW and planned[own]:
                    kind, transfer_s = JOINED, 0.0
                elif spare[seller] >= cycles[i]:
                    band = band_hz[order]
                    rate_bps = band * math.log2(1 + snr_hz[buyer, place] / band)  # Eq. 9
                    kind, transfer_s = OFFLOADED, input_bits[task[i]] / rate_bps
                else:
                    continue
                price = base_price[task[i]] if own == NO_ROW else quotes[own]
                cost = price / MICRO + cost_per_s * transfer_s
                if cost < lowest_cost:
                    lowest_cost = cost
                    outcome.outcome, outcome.price, outcome.transfer_s = kind, price, transfer_s
                    deal.seller, deal.seller_q = seller, 0 if own == NO_ROW else q[own]

            if outcome.outcome != JOINED:
                spare[deal.seller if outcome.outcome == OFFLOADED else buyer] -= cycles[i]
        erase_rows(row_of, task, starts, replica)
