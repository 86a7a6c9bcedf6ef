"""Sending requests at set times, without waiting for the answers, and summing up how they went."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import uvloop

from edgefed_protocol.live.http_client import HttpClient, Peer
from edgefed_protocol.live.http_server import header_lines
from edgefed_protocol.live.serving import allow_many_connections

MAX_UNANSWERED = 900  # each holds a connection
_TIMEOUT_S = 120
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}


class Sent(NamedTuple):
    status: str  # the HTTP status, "no answer", or "not sent" if too many were unanswered
    served: str  # from Cache-Status: hit, collapsed, shared, joined, offloaded or computed
    latency_s: float
    late_s: float = 0.0  # the part of the latency for which it waited in the sender


def send_all(schedule: Iterable[tuple[float, str]], headers: Mapping[str, str]) -> list[Sent]:
    """GET each URL at its time, in seconds from now. The outcomes are in the same order."""
    allow_many_connections()
    return uvloop.run(_send_all(schedule, headers))


def summarise(outcomes: Sequence[Sent]) -> dict[str, Any]:
    """Latency is over the requests that got a 200, so that a quick refusal cannot improve it."""
    latencies_s = [each.latency_s for each in outcomes if each.status == "200"]
    latency_s = {}
    if latencies_s:
        values = np.percentile(latencies_s, list(_PERCENTILES.values())).tolist()
        latency_s = {"mean": np.mean(latencies_s)} | dict(zip(_PERCENTILES, values, strict=True))
    return {
        "requests": len(outcomes),
        "errors": len(outcomes) - len(latencies_s),
        "statuses": dict(Counter(each.status for each in outcomes).most_common()),
        "served": dict(Counter(each.served for each in outcomes if each.served).most_common()),
        "latency_s": latency_s,
        "mean_late_s": fmean([each.late_s for each in outcomes] or [0.0]),
    }


async def _send_all(
    schedule: Iterable[tuple[float, str]], headers: Mapping[str, str]
) -> list[Sent]:
    outcomes: list[Sent] = []
    unanswered: set[asyncio.Task[None]] = set()
    client, more_lines = HttpClient(None, MAX_UNANSWERED), header_lines([*headers.items()]).decode()

    async def send(index: int, url: str, due_s: float) -> None:
        _, _, host, target = url.split("/", 3)
        request = f"GET /{target} HTTP/1.1\r\nHost: {host}\r\n{more_lines}\r\n".encode()
        late_s = time.monotonic() - due_s
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                received = await client.send(_peer(host), request, sys.maxsize)
            last_word = received.headers.get(b"cache-status", b"").decode().rpartition("; ")[2]
            status, served = str(received.status), last_word.removeprefix("detail=")
        except OSError:  # a time-out is one too
            status, served = "no answer", ""
        # From when it was due, so that a sender that falls behind cannot hide a delay.
        outcomes[index] = Sent(status, served, time.monotonic() - due_s, late_s)

    with closing(client):
        started_s = time.monotonic()
        for index, (offset_s, url) in enumerate(schedule):
            await asyncio.sleep(max(started_s + offset_s - time.monotonic(), 0))
            outcomes.append(Sent("not sent", "", 0.0))
            if len(unanswered) < MAX_UNANSWERED:
                # Timers are exact to a millisecond, and may fire that much too early.
                due_s = min(started_s + offset_s, time.monotonic())
                task = asyncio.create_task(send(index, url, due_s))
                unanswered.add(task)
                task.add_done_callback(unanswered.discard)
        await asyncio.gather(*unanswered)
    return outcomes


@cache
def _peer(host_and_port: str) -> Peer:
    parts = urlsplit(f"//{host_and_port}")
    return Peer(str(parts.hostname), parts.port or 80)
