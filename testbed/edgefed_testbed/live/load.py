"""Sending requests at set times, without waiting for the answers, and summing up how they went."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import aiohttp
import numpy as np
import uvloop
from yarl import URL

MAX_UNANSWERED = 900  # each holds a connection, and a process may often open only 1,024 files
_TIMEOUT_S = 120
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}


class Sent(NamedTuple):
    status: str  # the HTTP status, "no answer", or "not sent" if too many were unanswered
    served: str  # from Cache-Status: hit, collapsed, shared, joined, offloaded or computed
    latency_s: float


def send_all(schedule: Iterable[tuple[float, str]], headers: Mapping[str, str]) -> list[Sent]:
    """GET each URL at its time, in seconds from now. The outcomes are in the same order."""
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
    }


async def _send_all(
    schedule: Iterable[tuple[float, str]], headers: Mapping[str, str]
) -> list[Sent]:
    outcomes: list[Sent] = []
    unanswered: set[asyncio.Task[None]] = set()

    async def send(index: int, url: str, due_s: float) -> None:
        try:
            async with session.get(URL(url, encoded=True), allow_redirects=False) as response:
                await response.read()
            last_word = response.headers.get("Cache-Status", "").rpartition("; ")[2]
            status, served = str(response.status), last_word.removeprefix("detail=")
        except (aiohttp.ClientError, TimeoutError):
            status, served = "no answer", ""
        # From when it was due, so that a sender that falls behind cannot hide a delay.
        outcomes[index] = Sent(status, served, time.monotonic() - due_s)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers=headers,
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        timeout=aiohttp.ClientTimeout(_TIMEOUT_S),
    ) as session:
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
