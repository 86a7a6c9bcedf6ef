"""What a node knows of its neighbours: their latest reports, and how its own orders went."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from edgefed.scenario.live import Live
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.live.http_client import Peer
from edgefed_protocol.live.messages import Load, News, Offer

_LOOPBACK_ROUND_TRIP_S = 0.0005
_REST_S = 2.0
_CHANGES_PER_PLACE = 64  # the most that all neighbours together may report in one slot
_ROUND_TRIP_RISE = 1.05
_STALE_AFTER_SLOTS = 4


@dataclass(eq=False)
class Neighbour:
    node: int
    round_trip_s: float
    address: Peer | None = None
    offers: dict[bytes, Offer] = field(default_factory=dict)
    interest: dict[bytes, int] = field(default_factory=dict)
    computing: set[bytes] = field(default_factory=set)
    loads: dict[str, Load] = field(default_factory=dict)
    offloaded: Counter[str] = field(default_factory=Counter)  # calls sent since its last report
    stale_at_s: float = 0.0
    rests_until_s: float = 0.0

    @property
    def is_reporting(self) -> bool:
        """Without the cloud, its offers are still worth a try, but its load is unknown."""
        return time.monotonic() < self.stale_at_s

    def rest(self) -> None:
        """Send it no order for a while, so that few requests wait for a node that is gone."""
        self.rests_until_s = time.monotonic() + _REST_S

    def time_round_trip(self, took_s: float) -> None:
        # It falls at once and rises slowly, since one slow answer says little of the next.
        self.round_trip_s = min(took_s, _ROUND_TRIP_RISE * self.round_trip_s)


class Directory:
    def __init__(self, nodes: Iterable[int], settings: Live) -> None:
        first_guess_s = settings.link_delay_s + _LOOPBACK_ROUND_TRIP_S
        self.neighbours = {node: Neighbour(node, first_guess_s) for node in nodes}  # in ring order
        self._settings = settings
        self._changed: set[bytes] = set()
        self._wanted: Counter[bytes] = Counter()

    @property
    def round_trip_s(self) -> float:
        """To the average neighbour."""
        return fmean([each.round_trip_s for each in self.neighbours.values()] or [0.0])

    def available(self) -> list[Neighbour]:
        now_s = time.monotonic()
        return [each for each in self.neighbours.values() if each.rests_until_s <= now_s]

    def copies(self, task: bytes) -> int:
        return sum([task in each.offers for each in self.neighbours.values()])

    def hear(self, news: News) -> None:
        neighbour, report, most = self.neighbours[news.node], news.report, self._settings.places
        if report.whole:
            self.forget(news.node)
        for task in report.dropped:
            self.withdraw(neighbour, task)
        # An honest node stays within these bounds, which keep any other from filling the memory.
        offers_fit = len(neighbour.offers) + len(report.added) <= most
        if offers_fit and len(self._changed) <= _CHANGES_PER_PLACE * most:
            neighbour.offers |= report.added
            self._changed.update(report.added)
        self._wanted.update(report.wanted[: max(most - len(self._wanted), 0)])
        neighbour.address = Peer(news.host, report.port, node_name(news.node))
        neighbour.interest, neighbour.computing = report.interest, report.computing
        neighbour.loads = report.loads
        neighbour.offloaded.clear()
        neighbour.stale_at_s = time.monotonic() + _STALE_AFTER_SLOTS * self._settings.slot_s

    def withdraw(self, neighbour: Neighbour, task: bytes) -> None:
        neighbour.computing.discard(task)
        if neighbour.offers.pop(task, None):
            self._changed.add(task)

    def forget(self, node: int) -> None:
        neighbour = self.neighbours[node]
        self._changed.update(neighbour.offers)
        neighbour.offers, neighbour.stale_at_s = {}, 0.0

    def take_slot(self) -> tuple[set[bytes], Counter[bytes]]:
        """The tasks whose copies changed since the last call, and how often each was wanted."""
        news = self._changed, self._wanted
        self._changed, self._wanted = set(), Counter()
        return news
