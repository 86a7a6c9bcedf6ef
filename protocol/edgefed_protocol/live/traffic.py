"""traffic.json: each node's latest standing, and the network's totals over time."""

import time
from pathlib import Path
from typing import Literal

import msgspec

from edgefed.base.errors import InputError
from edgefed_protocol.live import TRAFFIC_FILE
from edgefed_protocol.live.messages import Standing
from edgefed_protocol.live.totals import Totals, add_up

_MAX_MOMENTS = 256


class Moment(msgspec.Struct):
    time_s: float  # Unix time
    endings: dict[str, int]
    latency_s: float
    saved_s: float


class Traffic(msgspec.Struct):
    version: Literal[1] = 1
    nodes: dict[int, Standing] = {}
    timeline: list[Moment] = []
    rounds: int = 0

    @property
    def totals(self) -> Totals:
        return add_up(standing.totals for standing in self.nodes.values())

    def add_moment(self) -> None:
        totals = self.totals
        saved_s = totals.asked_s - totals.computed_s
        self.timeline.append(Moment(time.time(), totals.endings, totals.latency_s, saved_s))
        if len(self.timeline) > _MAX_MOMENTS:
            # Moments hold running sums, so dropping the most crowded one loses no request.
            times_s = [moment.time_s for moment in self.timeline]
            crowded = min(range(1, _MAX_MOMENTS), key=lambda i: times_s[i + 1] - times_s[i - 1])
            del self.timeline[crowded]


def read_traffic(folder: Path) -> Traffic:
    path = folder / TRAFFIC_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Traffic) if path.exists() else Traffic()
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not as this edgefed writes it ({error}).") from None
