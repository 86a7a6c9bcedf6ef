"""The results that a node holds. The policy decides what stays; this class only obeys it.

A new result waits for the next slot's verdict in whatever room the kept ones leave. If too many
wait, those that were quickest to get for their size go first. The policy still judges their tasks.
If it keeps one whose bytes are gone, the room is set aside until the next request fills it.
"""

import heapq
import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgefed_node.live.answers import Answer


class Held(NamedTuple):
    answer: Answer
    task: bytes
    place: int  # in the task table
    function: str
    size_bytes: int


class Cache:
    def __init__(self, capacity_bytes: int, places: int) -> None:
        self.capacity_bytes, self.used_bytes = capacity_bytes, 0
        self.kept = np.zeros(places, np.bool_)  # the policy's latest verdict
        self._expires_s = np.full(places, math.inf)
        self._by_task: dict[bytes, Held] = {}
        self._by_place: dict[int, Held] = {}
        self._waiting: dict[int, float] = {}  # by place: seconds that each byte took to get
        self._waiting_bytes = 0
        self._first_to_go: list[tuple[float, int]] = []  # a heap, which may name some that left
        self._changes: dict[bytes, Held | None] = {}

    def get(self, task: bytes) -> Held | None:
        held = self._by_task.get(task)
        if held and not held.answer.reusable:
            self._drop(held.place)
            return None
        return held

    def add(self, held: Held, took_s: float) -> None:
        place = held.place
        self._remove(place)
        if held.size_bytes > self.capacity_bytes - (self.used_bytes - self._waiting_bytes):
            return
        self._by_task[held.task] = self._by_place[place] = held
        self._expires_s[place] = held.answer.expires_s
        self.used_bytes += held.size_bytes
        if self.kept[place]:
            self._changes[held.task] = held
        else:
            self._waiting[place] = took_s / max(held.size_bytes, 1)
            self._waiting_bytes += held.size_bytes
            heapq.heappush(self._first_to_go, (self._waiting[place], place))
        while self.used_bytes > self.capacity_bytes:
            _, cheapest = heapq.heappop(self._first_to_go)
            if cheapest in self._waiting:
                self._remove(cheapest)

    def obey(self, places: np.ndarray, keep: np.ndarray) -> None:
        """Apply the policy's verdict on these places."""
        for place in places[~keep].tolist():
            self._drop(place)
        self.kept[places[keep]] = True
        for place in [place for place in self._waiting if self.kept[place]]:
            held = self._by_place[place]
            self._stop_waiting(held)
            self._changes[held.task] = held
        self._first_to_go = sorted((worth, place) for place, worth in self._waiting.items())

    def drop_expired(self) -> None:
        for place in np.flatnonzero(self._expires_s <= time.monotonic()).tolist():
            self._drop(place)

    def drop_where(self, unwanted: Callable[[Held], bool]) -> None:
        for held in list(filter(unwanted, self._by_task.values())):
            self._drop(held.place)

    def take_changes(self, *, everything: bool = False) -> dict[bytes, Held | None]:
        """The kept results that came, or went (None), since the last call."""
        changes, self._changes = self._changes, {}
        if everything:
            return {task: held for task, held in self._by_task.items() if self.kept[held.place]}
        return changes

    def _drop(self, place: int) -> None:
        self._remove(place)
        self.kept[place] = False

    def _remove(self, place: int) -> None:
        if held := self._by_place.pop(place, None):
            del self._by_task[held.task]
            self._expires_s[place] = math.inf
            self.used_bytes -= held.size_bytes
            if place in self._waiting:
                self._stop_waiting(held)
            else:
                self._changes[held.task] = None

    def _stop_waiting(self, held: Held) -> None:
        del self._waiting[held.place]
        self._waiting_bytes -= held.size_bytes
