"""A node's slots: on each tick of the clock, ask the policy what to keep and tell the neighbours.

There is no barrier. Nodes tick at evenly spread moments, so each chooses knowing what the others
have just chosen.
"""

import asyncio
import time
from dataclasses import dataclass
from itertools import count

import numpy as np

from edgefed.contracts import FULL_Q
from edgefed.node.observation import observe
from edgefed.policies.interface import Nearby, View
from edgefed.scenario import Scenario
from edgefed.world.catalogue import Catalogue
from edgefed_node.live.directory import Directory
from edgefed_node.live.judge import Slot
from edgefed_node.live.policy_thread import PolicyThread
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.seller import Seller
from edgefed_node.live.table import Requests
from edgefed_node.live.uplink import Uplink
from edgefed_protocol.live.messages import Offer, Report


@dataclass(eq=False)
class Slots:
    scenario: Scenario
    node: int
    resolver: Resolver
    directory: Directory
    seller: Seller
    policy: PolicyThread
    uplink: Uplink
    report_everything: bool = True  # in the next report, in place of the changes

    def __post_init__(self) -> None:
        self._cache, self._table = self.resolver.cache, self.resolver.table
        self._copies = np.zeros(self.scenario.live.places, np.int64)

    async def run(self, peer_port: int) -> None:
        slot_s = self.scenario.live.slot_s
        turn_s = slot_s * self.node / self.scenario.network.nodes
        margin_s = slot_s / 10  # a timer may fire early, and the same tick must not come twice
        for number in count():
            # Until the next tick, so a slot that overran skips some.
            await asyncio.sleep(margin_s + (turn_s - time.time() - margin_s) % slot_s)
            requests = self._table.take_slot()
            slot = self._describe(number, requests)
            keep, trained = await self.policy.decide(slot)
            self._cache.obey(slot.view.task, keep)
            self.uplink.send(self._report(slot.view, requests, peer_port))
            if trained:
                self.uplink.send(trained)

    def _describe(self, number: int, requests: Requests) -> Slot:
        table, copies = self._table, self._copies
        self._cache.drop_expired()
        kept, arrivals = np.flatnonzero(self._cache.kept), np.array(requests.arrivals, np.int64)
        freed = table.reclaim(number, np.concatenate([kept, arrivals]))
        copies[freed] = 0

        # Of the tasks that neighbours hold, only those that someone asked for lately have a place.
        changed, wanted_tasks = self.directory.take_slot()
        wanted = np.zeros_like(copies)
        for task, times in wanted_tasks.items():
            if (place := table.place_for_neighbours(task, number)) is not None:
                wanted[place] = min(times, len(self.directory.neighbours))
        for task in changed.union(wanted_tasks, (table.tasks[place] for place in requests.misses)):
            if (place := table.places.get(task)) is not None:
                copies[place] = self.directory.copies(task)

        view = observe(number, np.array([0, len(arrivals)]), arrivals, kept, copies, table.families)
        heard = np.flatnonzero((copies | wanted) != 0)
        nearby = Nearby(np.zeros_like(heard), heard, heard, copies[heard], wanted[heard])
        sizes = Catalogue(*(column[view.task] for column in table.catalogue))
        return Slot(view, sizes, requests.misses, nearby, freed, self.directory.round_trip_s)

    def _report(self, view: View, requests: Requests, peer_port: int) -> Report:
        shared = {name for name, function in self.scenario.functions.items() if function.share}
        on_sale = shared if self.seller.is_open else set()
        tasks = self._table.tasks
        whole, self.report_everything = self.report_everything, False
        changes = self._cache.take_changes(everything=whole)

        q = FULL_Q * view.requests // max(len(requests.arrivals), 1)  # as in Eqs. 2 and 6
        places = view.task[q > 0].tolist()
        interest = dict(zip((tasks[place] for place in places), q[q > 0].tolist(), strict=True))
        self.seller.interest = interest
        return Report(
            peer_port,
            whole,
            added={
                task: Offer(held.answer.size_bits, held.answer.compute_s)
                for task, held in changes.items()
                if held and held.function in on_sale
            },
            dropped=[task for task, held in changes.items() if held is None],
            wanted=[tasks[place] for place, x in requests.misses.items() if x.function in shared],
            interest={
                task: own_q
                for task, own_q in interest.items()
                if (held := self._cache.get(task)) and held.function in on_sale
            },
            computing={
                task
                for task, flight in self.resolver.flights.items()
                if flight.computing and flight.function in on_sale
            },
            loads={name: runner.load for name, runner in self.resolver.runners.items()}
            if self.seller.is_open
            else {},
        )
