"""A request that missed the cache: wait for an equal one, or buy the result, or compute it.

Nothing here waits for the cloud, the ledger or the policy.
"""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from edgefed.market.messages import COMPUTED
from edgefed_node.live.answers import Answer, Served
from edgefed_node.live.buyer import Buyer
from edgefed_node.live.cache import Cache, Held
from edgefed_node.live.checks import SpotChecks
from edgefed_node.live.quotes import Quoter
from edgefed_node.live.runner import Runner
from edgefed_node.live.table import TaskTable
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.totals import Totals


@dataclass(eq=False)
class Flight:
    """A task that is being bought or computed, which equal requests wait for."""

    function: str
    computing: bool = False
    served: Served | None = None
    landed: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self) -> Served | None:
        """None if it failed, or if its answer is only for the client that caused it."""
        await self.landed.wait()
        return self.served if self.served and self.served.answer.reusable else None


@dataclass(eq=False)
class Resolver:
    runners: Mapping[str, Runner]
    cache: Cache
    table: TaskTable
    quoter: Quoter
    buyer: Buyer
    checks: SpotChecks
    totals: Totals
    flights: dict[bytes, Flight] = field(default_factory=dict)

    async def resolve(self, call: Call, task: bytes) -> Served:
        started_s = time.monotonic()
        if (flight := self.flights.get(task)) is None:
            with self._flying(call, task) as flight:
                served = flight.served = await self._buy_or_compute(call, task, flight)
        elif waited_for := await flight.wait():
            served = waited_for._replace(collapsed=True)
        else:
            # Its answer failed or was private. A new flight would make the others wait again.
            served = Served(await self.runners[call.function].run(call), COMPUTED)
        if served.answer.reusable:
            self._offer_to_policy(call, task, served, time.monotonic() - started_s)
        return served

    async def compute_for_neighbour(self, call: Call, task: bytes) -> Answer:
        with self._flying(call, task) as flight:
            flight.computing = True
            flight.served = Served(await self.runners[call.function].run(call), COMPUTED)
            return flight.served.answer

    async def _buy_or_compute(self, call: Call, task: bytes, flight: Flight) -> Served:
        runner = self.runners[call.function]
        if quote := self.quoter.best(task, call.function, runner):
            if bought := await self.buyer.buy(quote, call, task, runner.function):
                self.checks.consider(call, task, bought.answer)
                return bought
            self.totals.failed_purchases += 1
        flight.computing = True
        return Served(await runner.run(call), COMPUTED)

    def _offer_to_policy(self, call: Call, task: bytes, served: Served, took_s: float) -> None:
        place, answer = self.table.note_miss(call, task, served, took_s), served.answer
        if place is not None and not served.collapsed:
            self.cache.add(Held(answer, task, place, call.function, answer.size_bytes), took_s)

    @contextmanager
    def _flying(self, call: Call, task: bytes) -> Iterator[Flight]:
        flight = self.flights[task] = Flight(call.function)
        try:
            yield flight
        finally:
            del self.flights[task]
            flight.landed.set()
