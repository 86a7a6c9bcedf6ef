"""Where a miss should go: to a neighbour that holds it, is computing it or is idle, or nowhere.

Costs are the scenario's, as in the simulator: the price, plus the weighted time that the client
waits. As there, the price of computing stands for the seller's time.
"""

from typing import NamedTuple

from edgefed.contracts import MICRO
from edgefed.market.messages import JOINED, OFFLOADED, SHARED
from edgefed.scenario.costs import Costs
from edgefed_node.live.answers import HEADER_ROOM_BYTES
from edgefed_node.live.directory import Directory, Neighbour
from edgefed_node.live.runner import Runner
from edgefed_node.payments import Payments

# A call's time is known only afterwards, so an order pays for at most this many usual calls.
MOST_CALLS_PAID = 4


class Quote(NamedTuple):
    cost: float
    seller: Neighbour
    kind: int  # SHARED, JOINED or OFFLOADED
    max_price_micro: int
    max_cycles: int = 0
    expected_s: float = 0.0  # at the seller


class Quoter:
    def __init__(
        self, directory: Directory, payments: Payments, costs: Costs, cpu_hz: float
    ) -> None:
        self._directory, self._payments = directory, payments
        self._costs, self._cpu_hz = costs, cpu_hz

    def best(self, task: bytes, name: str, runner: Runner) -> Quote | None:
        """The purchase to try, or None if the task is best computed here."""
        may_buy_from = self._payments.may_buy_from
        sellers = [each for each in self._directory.available() if may_buy_from(each.node)]
        function, usual_s = runner.function, runner.load.mean_s
        max_bits = 8 * (function.max_result_bytes + HEADER_ROOM_BYTES)
        holders = [each for each in sellers if task in each.offers]
        if holders := [each for each in holders if each.offers[task].result_bits <= max_bits]:
            quote = min((self._share(task, each) for each in holders), key=_cost)
            compute_s = quote.seller.offers[task].compute_s
            return quote if quote.cost < self._cost_here(runner, compute_s) else None

        sellers = [each for each in sellers if each.is_reporting and name in each.loads]
        for seller in sellers:
            # Its report does not say whether the call has started or is far back in the queue.
            wait_s = seller.loads[name].wait_s(function.concurrency)
            if task in seller.computing and wait_s <= runner.wait_s + usual_s:
                return self._compute(JOINED, seller, wait_s, usual_s)

        if not (function.offload and runner.wait_s and sellers):
            return None
        waits_s = (
            (each, each.loads[name].wait_s(function.concurrency, each.offloaded[name]))
            for each in sellers
        )
        quote = min((self._compute(OFFLOADED, *pair, usual_s) for pair in waits_s), key=_cost)
        return quote if quote.cost < self._cost_here(runner, usual_s) else None

    def _cost_here(self, runner: Runner, compute_s: float) -> float:
        return self._costs.time_weight * runner.wait_s + self._costs.per_computing_s * compute_s

    def _share(self, task: bytes, seller: Neighbour) -> Quote:
        price, bits = self._payments.price_micro, seller.offers[task].result_bits
        price_micro = price(SHARED, bits, seller.interest.get(task, 0))
        cost = price_micro / MICRO + self._costs.time_weight * seller.round_trip_s
        # The seller's interest may have passed since its report.
        return Quote(cost, seller, SHARED, max(price_micro, price(SHARED, bits, 0)))

    def _compute(self, kind: int, seller: Neighbour, wait_s: float, usual_s: float) -> Quote:
        price, cycles = self._payments.price_micro, max(round(usual_s * self._cpu_hz), 1)
        cost = price(kind, cycles, 0) / MICRO
        cost += self._costs.time_weight * (seller.round_trip_s + wait_s)
        max_cycles = MOST_CALLS_PAID * cycles
        return Quote(cost, seller, kind, price(kind, max_cycles, 0), max_cycles, wait_s + usual_s)


def _cost(quote: Quote) -> float:
    return quote.cost
