"""What a node has served and computed since its network first started."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

# How a request ended. The first five are the simulator's outcomes.
ENDINGS = ("hit", "computed", "shared", "joined", "offloaded", "refused", "failed")
# The upper ends of the latency histogram's buckets: four to each doubling, from 0.1 ms to 105 s.
LATENCY_BOUNDS_S = [1e-4 * 2 ** (step / 4) for step in range(81)]
_BUCKETS = len(LATENCY_BOUNDS_S) + 1

_Count = Annotated[int, Meta(ge=0, lt=2**62)]
_Seconds = Annotated[float, Meta(ge=0, le=1e18)]


class Totals(msgspec.Struct):
    version: Literal[1] = 1
    # A collapsed request counts with the one that it waited for, and also under `collapsed`.
    endings: Annotated[dict[str, _Count], Meta(max_length=len(ENDINGS))] = msgspec.field(
        default_factory=lambda: dict.fromkeys(ENDINGS, 0)
    )
    collapsed: _Count = 0
    latency_counts: Annotated[list[_Count], Meta(min_length=_BUCKETS, max_length=_BUCKETS)] = (
        msgspec.field(default_factory=lambda: [0] * _BUCKETS)
    )
    latency_s: _Seconds = 0.0
    asked_s: _Seconds = 0.0  # the computing that its clients' answers would need with no cache
    computed_s: _Seconds = 0.0  # the computing done here: for clients, neighbours and checks
    checks: _Count = 0
    failed_purchases: _Count = 0  # those that fell back to computing

    def count(self, ending: str, latency_s: float, asked_s: float = 0.0) -> None:
        self.endings[ending] += 1
        self.latency_counts[bisect_left(LATENCY_BOUNDS_S, latency_s)] += 1
        self.latency_s += latency_s
        self.asked_s += asked_s

    def measures(self) -> dict[str, float]:
        """Rates are shares of the answered requests, and percentiles are bucket bounds."""
        count = {ending: self.endings.get(ending, 0) for ending in ENDINGS}
        requests = sum(count.values())
        answered = max(requests - count["refused"] - count["failed"], 1)
        misses = count["computed"] + count["joined"] + count["offloaded"]
        return {
            "requests": requests,
            "refused": count["refused"],
            "failed": count["failed"],
            "collapsed": self.collapsed,
            "own_hit_rate": count["hit"] / answered,
            "shared_rate": count["shared"] / answered,
            "miss_rate": misses / answered,
            "joined_rate": count["joined"] / answered,
            "offloaded_rate": count["offloaded"] / answered,
            "mean_latency_s": self.latency_s / max(requests, 1),
            "p50_latency_s": self._percentile_s(0.5),
            "p99_latency_s": self._percentile_s(0.99),
            "asked_s": self.asked_s,
            "computed_s": self.computed_s,
            "saved_s": self.asked_s - self.computed_s,
            "checks": self.checks,
            "failed_purchases": self.failed_purchases,
        }

    def _percentile_s(self, share: float) -> float:
        running = list(accumulate(self.latency_counts))
        bucket = min(bisect_left(running, share * running[-1]), len(LATENCY_BOUNDS_S) - 1)
        return LATENCY_BOUNDS_S[bucket] if running[-1] else 0.0


def add_up(parts: Iterable[Totals]) -> Totals:
    whole = Totals()
    for part in parts:
        for name, value in msgspec.structs.asdict(part).items():
            so_far = getattr(whole, name)
            if isinstance(value, dict):
                setattr(whole, name, {key: so_far[key] + value.get(key, 0) for key in so_far})
            elif isinstance(value, list):
                setattr(whole, name, [a + b for a, b in zip(so_far, value, strict=True)])
            elif name != "version":
                setattr(whole, name, so_far + value)
    return whole
