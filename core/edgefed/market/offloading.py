"""Steps 3 and 4 of a slot: buyers take turns to place their orders with idle neighbours."""

import math
from typing import Any

import numpy as np

from edgefed.base.compiled import compiled, inlined
from edgefed.contracts import MICRO, Contract
from edgefed.market.book import Book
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
        self._contract, self._cycles = contract, catalogue.cycles
        base_price = contract.compute_price(catalogue.cycles, np.zeros(catalogue.kinds, np.int64))
        self._tasks = catalogue.input_bits, catalogue.cycles, base_price
        self._capacity_cycles = cpu_hz * costs.deadline_s
        signal_w = costs.transmit_power_w * costs.channel_gain_squared
        with np.errstate(divide="ignore"):
            snr_hz = signal_w / (costs.noise_w_per_hz * distance_m)  # on a band of one hertz
        self._radio = snr_hz, float(costs.bandwidth_hz), float(costs.per_transfer_s)

    def place_orders(
        self,
        slot: int,
        has_orders: np.ndarray,  # [replica]
        book: Book,
        neighbours: np.ndarray,
        scratch: np.ndarray,  # [task, node], zero before and after
    ) -> None:
        """Settle each want that is marked OFFLOADED: it ends joined, offloaded or computed."""
        # No neighbour caches an ordered task, so a seller's interest in it is among its wants.
        wants = book.wants
        quotes = self._contract.compute_price(
            self._cycles.take(wants["task"]), wants["q"].astype(np.int64)
        )
        _take_turns(
            slot, has_orders, book.rows, book.outcomes, wants, book.want_starts, quotes,
            self._tasks, self._radio, neighbours, self._capacity_cycles, scratch,
        )  # fmt: skip


@compiled
def _take_turns(
    slot: int,
    has_orders: np.ndarray,
    rows: np.ndarray,
    outcomes: np.ndarray,
    wants: np.ndarray,
    want_starts: np.ndarray,
    quotes: np.ndarray,  # [want]: what its node would charge to compute that task
    tasks: tuple,
    radio: tuple,
    neighbours: np.ndarray,
    capacity_cycles: np.ndarray,
    want_after: np.ndarray,  # [task, node]: one more than the node's want of the task, or zero
) -> None:
    nodes, cycles = len(neighbours), tasks[1]
    spare_cycles, ordered_weight = np.empty(nodes), np.empty(nodes)
    planned = np.empty(len(wants), np.bool_)  # an order that falls back home cannot be joined
    orders = np.empty(len(wants), np.int64)
    for replica in range(len(has_orders)):
        if not has_orders[replica]:
            continue
        for node in range(nodes):
            spare_cycles[node], ordered_weight[node] = capacity_cycles[node], 0.0
        count = first = 0
        for w in range(want_starts[replica], want_starts[replica + 1]):
            i, buyer, task = wants[w].row, wants[w].buyer, wants[w].task
            want_after[task, buyer], planned[w] = w + 1, outcomes[i].outcome == COMPUTED
            spare_cycles[buyer] -= planned[w] * cycles[task]
            if outcomes[i].outcome == OFFLOADED:
                ordered_weight[buyer] += rows[i].link_weight
                orders[count], count = w, count + 1
                first += buyer < slot % nodes

        for turn in range(count):
            w = orders[(first + turn) % count]
            link_share = rows[wants[w].row].link_weight / ordered_weight[wants[w].buyer]
            _place_order(
                wants[w], outcomes[wants[w].row], link_share, wants, quotes, planned,
                tasks, radio, neighbours, spare_cycles, want_after,
            )  # fmt: skip

        for w in range(want_starts[replica], want_starts[replica + 1]):
            want_after[wants[w].task, wants[w].buyer] = 0


@inlined
def _place_order(
    want: Any,  # a WANT
    outcome: Any,  # its OUTCOME
    link_share: float,
    wants: np.ndarray,
    quotes: np.ndarray,
    planned: np.ndarray,
    tasks: tuple,
    radio: tuple,
    neighbours: np.ndarray,
    spare_cycles: np.ndarray,
    want_after: np.ndarray,
) -> None:
    (input_bits, cycles, base_price), (snr_hz, bandwidth_hz, cost_per_s) = tasks, radio
    buyer, task, sellers, all_spare_cycles = want.buyer, want.task, 0, 0.0
    for place in range(neighbours.shape[1]):
        seller = neighbours[buyer, place]
        if seller > NOBODY:
            sellers += 1
            all_spare_cycles += spare_cycles[seller]

    band_hz, lowest_cost = link_share * bandwidth_hz, np.inf
    outcome.outcome, want.candidates = COMPUTED, 0
    for place in range(neighbours.shape[1]):
        seller = neighbours[buyer, place]
        # Multiplying keeps the comparison with the mean exact.
        if seller <= NOBODY or spare_cycles[seller] * sellers < all_spare_cycles:
            continue
        want.candidates |= np.uint64(1) << np.uint64(place)
        own = np.int64(want_after[task, seller]) - 1
        price = quotes[own] if own >= 0 else base_price[task]
        if own >= 0 and planned[own]:
            kind, transfer_s = JOINED, 0.0
        elif spare_cycles[seller] >= cycles[task]:
            rate_bps = band_hz * math.log2(1 + snr_hz[buyer, place] / band_hz)  # Eq. 9
            kind, transfer_s = OFFLOADED, input_bits[task] / rate_bps
        else:
            continue
        cost = price / MICRO + cost_per_s * transfer_s
        if cost < lowest_cost:
            lowest_cost = cost
            outcome.outcome, outcome.price, outcome.transfer_s = kind, price, transfer_s
            want.seller, want.seller_q = seller, wants[own].q if own >= 0 else 0

    if outcome.outcome != JOINED:
        spare_cycles[want.seller if outcome.outcome == OFFLOADED else buyer] -= cycles[task]
