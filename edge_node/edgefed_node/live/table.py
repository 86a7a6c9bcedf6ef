"""A bounded table of the tasks that a node has seen lately, with their measured sizes.

Policies index arrays by task, but live tasks are unbounded. So each gets a place here, and the
places that were idle for longest are freed in batches, which the policy is told to forget.
"""

from typing import NamedTuple

import numpy as np

from edgefed.market.messages import OUTCOME_NAMES
from edgefed.world.catalogue import Catalogue
from edgefed_node.live.answers import Answer, Served
from edgefed_node.live.cache import Held
from edgefed_node.live.request_log import RequestLog
from edgefed_node.live.tasks import TaskNamer
from edgefed_protocol.live.calls import Call

FAMILIES = 4096  # families are hashed into this many, so that all nodes number them alike
# Shares of the places: when no more than the first is free, the second is freed.
_RESERVE_SHARE, _FREED_SHARE = 1 / 8, 1 / 4


class Miss(NamedTuple):
    outcome: int
    took_s: float
    price_micro: int
    function: str


class Requests(NamedTuple):
    """What a node's clients asked for in one slot."""

    arrivals: list[int]  # places, in order
    misses: dict[int, Miss]  # by place


class TaskTable:
    def __init__(
        self, places: int, cpu_hz: float, namer: TaskNamer, log: RequestLog | None
    ) -> None:
        self.catalogue = Catalogue(*np.ones((3, places), np.int64))
        self.families = np.zeros(places, np.int64)
        self.tasks = [b""] * places
        self.places: dict[bytes, int] = {}
        self._cpu_hz, self._namer, self._log = cpu_hz, namer, log
        self._free = list(reversed(range(places)))
        self._last_used = np.zeros(places, np.int64)  # a slot's number plus one; 0 if never
        self._requests = Requests([], {})

    def place_for_neighbours(self, task: bytes, slot: int) -> int | None:
        """Their tasks never take the last free places, which this node's own clients may need."""
        place = self._place(task) if self._has_spare_places else self.places.get(task)
        if place is not None:
            self._last_used[place] = slot + 1
        return place

    def _place(self, task: bytes) -> int | None:
        """None if one slot has brought so many new tasks that no place is left."""
        if task not in self.places and self._free:
            place = self.places[task] = self._free.pop()
            self.tasks[place] = task
        return self.places.get(task)

    def note_hit(self, call: Call, held: Held) -> None:
        self._requests.arrivals.append(held.place)
        if self._log:
            self._write(self._log, call, held.task, held.answer, "hit")

    def note_miss(self, call: Call, task: bytes, served: Served, took_s: float) -> int | None:
        """Record a request once its result is here, and so measured. Returns its place."""
        answer = served.answer
        if self._log:
            self._write(self._log, call, task, answer, OUTCOME_NAMES[served.outcome])
        if (place := self._place(task)) is None:
            return None
        self._requests.arrivals.append(place)
        if place not in self._requests.misses:
            miss = Miss(served.outcome, took_s, served.price_micro, call.function)
            self._requests.misses[place] = miss
        self.catalogue.input_bits[place] = 8 * _input_bytes(call)
        self.catalogue.cycles[place] = self._cycles(answer)
        self.catalogue.result_bits[place] = answer.size_bits
        self.families[place] = int.from_bytes(self._namer.family(call)) % FAMILIES
        return place

    def take_slot(self) -> Requests:
        requests, self._requests = self._requests, Requests([], {})
        if self._log:
            self._log.flush()
        return requests

    def reclaim(self, slot: int, in_use: np.ndarray) -> np.ndarray:
        """Mark these places as used. If few are free, free the longest idle, and return those."""
        self._last_used[in_use] = slot + 1
        if self._has_spare_places:
            return np.empty(0, np.int64)
        taken = np.fromiter(self.places.values(), np.int64)
        idle = taken[self._last_used[taken] <= slot]
        by_last_use = idle[np.argsort(self._last_used[idle], kind="stable")]
        freed = by_last_use[: int(_FREED_SHARE * len(self.tasks))]
        for place in freed.tolist():
            del self.places[self.tasks[place]]
            self.tasks[place] = b""
            self._free.append(place)
        return freed

    @property
    def _has_spare_places(self) -> bool:
        return len(self._free) > _RESERVE_SHARE * len(self.tasks)

    def _cycles(self, answer: Answer) -> int:
        return max(round(answer.compute_s * self._cpu_hz), 1)

    def _write(self, log: RequestLog, call: Call, task: bytes, answer: Answer, how: str) -> None:
        sizes = answer.size_bytes, _input_bytes(call), self._cycles(answer)
        log.add(task, self._namer.family(call), *sizes, how)


def _input_bytes(call: Call) -> int:
    return len(call.target) + len(call.body)
