"""What a live node costs: CPU for a hit and a purchase, offloading, overload, and memory.

python benchmarks/live.py [cpu] [offloading] [overload] [memory]

`memory` takes ten minutes or more, and runs only if it is named.
"""

import json
import re
import subprocess
import sys
import time

import numpy as np
import psutil

import live_systems as systems
from edgefed.runs.folder import RunFolder
from edgefed_testbed.live.load import send_all, summarise
from harness import report
from live_systems import System, object_path

RESULT_BYTES = 1000
OBJECTS = 256
DISTINCT_REQUESTS, CACHE_MB, STATED_OVERHEAD_MB = 1_000_000, 10, 80


def wrk(url: str, names: str, compute_s: float, seconds: int) -> int:
    """Send requests as fast as they are answered. `names` is Lua for an object's name from `n`."""
    path = object_path(0, compute_s, RESULT_BYTES).replace("/0/", f'/" .. ({names}) .. "/', 1)
    script = systems.scratch_folder() / "requests.lua"
    script.write_text(f'n = 0\nrequest = function() n = n + 1 return wrk.format(nil, "{path}") end')
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script, url]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in output, output
    return int(re.findall(r"(\d+) requests in", output)[0])


def cpu_us(system: System, node: int = 0) -> float:
    """For each request to one node, for objects that node 0 has been asked for already."""
    warming = [
        (n / 500, system.urls[0] + object_path(n, 0.05, RESULT_BYTES)) for n in range(OBJECTS)
    ]
    send_all(warming, {})
    time.sleep(1)
    wrk(system.urls[node], f"n % {OBJECTS}", 0.05, 1)
    before_s = system.cpu_s()
    requests = wrk(system.urls[node], f"n % {OBJECTS}", 0.05, 4)
    time.sleep(1 if node else 0)  # so that the purchases are settled too
    return 1e6 * (system.cpu_s() - before_s) / requests


def cpu() -> None:
    with systems.service() as upstream:
        with systems.groupcache(upstream, 1, 10**8) as system:
            report("A hit of 1 kB: groupcache", go_us := cpu_us(system), "µs of CPU")
        with systems.fastapi_with_redis(upstream) as system:
            report("A hit of 1 kB: FastAPI with Redis", redis_us := cpu_us(system), "µs of CPU")
        # Node 1 can keep nothing, so it buys every time. All four processes are counted.
        with systems.edgefed(upstream, {"network": {"nodes": 2, "cache_bits": [8e8, 0]}}) as system:
            report("A hit of 1 kB: edgefed", hit_us := cpu_us(system), "µs of CPU")
            report("A purchase of 1 kB", purchase_us := cpu_us(system, node=1), "µs of CPU")
    buyer = RunFolder(system.folder).read_summary()["nodes"][1]
    assert buyer["shared_rate"] > 0.99 and buyer["collapsed"] < 0.01 * buyer["requests"], buyer
    report("A hit / groupcache's", hit_us / go_us, at_most=2)
    report("A hit / FastAPI with Redis's", hit_us / redis_us, at_most=0.25)
    report("A purchase / a hit", purchase_us / hit_us, at_most=15)


def distinct(url: str, rate_per_s: float, seconds: float, first: int = 0) -> list:
    """New objects of 50 ms each, all to one node."""
    paths = (object_path(first + n, 0.05, RESULT_BYTES) for n in range(round(rate_per_s * seconds)))
    return send_all(((n / rate_per_s, url + path) for n, path in enumerate(paths)), {})


def offloading() -> None:
    """Each of three nodes can compute 40 results a second, and one is asked for 60."""
    slowest_s = {}
    for offload in (False, True):
        limits = {"concurrency": 2, "queue": 1000, "offload": offload}
        with (
            systems.service() as upstream,
            systems.edgefed(upstream, {"network": {"nodes": 3}}, **limits) as system,
        ):
            outcome = summarise(distinct(system.urls[0], 60, 10))
        assert not outcome["errors"], outcome
        slowest_s[offload] = outcome["latency_s"]["p99"]
        report(f"99th percentile with offload = {offload}", 1000 * slowest_s[offload], "ms")
    report("With offloading / without", slowest_s[True] / slowest_s[False], at_most=0.5)


def overload() -> None:
    """One node that can compute 40 results a second is asked for 400, and then for 20."""
    with (
        systems.service() as upstream,
        systems.edgefed(upstream, {"network": {"nodes": 1}}, concurrency=2) as system,
    ):
        flood = distinct(system.urls[0], 400, 5)
        after = summarise(distinct(system.urls[0], 20, 2, first=10**6))
    refusals_s = sorted(sent.latency_s for sent in flood if sent.status == "503")
    assert {sent.status for sent in flood} == {"200", "503"} and not after["errors"]
    report("Refused at ten times the load", 100 * len(refusals_s) / len(flood), "%")
    report("99th percentile of a refusal", 1000 * refusals_s[int(0.99 * len(refusals_s))], "ms")
    report(
        "Mean latency straight afterwards, for 50 ms calls", 1000 * after["latency_s"]["mean"], "ms"
    )


def memory() -> None:
    """Node 0 gets only distinct requests. Node 1 gets none, but hears of them all."""
    network = {"nodes": 2, "cache_bits": 8e6 * CACHE_MB}
    with systems.service() as upstream, systems.edgefed(upstream, {"network": network}) as system:
        ids = json.loads((system.folder / "processes.json").read_text())
        nodes = [psutil.Process(ids[f"node-{node}"]) for node in (0, 1)]

        def resident_mb() -> np.ndarray:
            return np.array([node.memory_info().rss / 1e6 for node in nodes])

        idle_mb, sent = resident_mb(), 0
        report("A node's resident memory when idle", idle_mb[0], "MB")
        while sent < DISTINCT_REQUESTS:
            sent += wrk(system.urls[0], f"n + {2 * sent}", 0, 30)
            own_mb, neighbour_mb = resident_mb() - idle_mb
            what = f"  growth after {sent:,} requests, less the cache"
            report(f"{what} (next door {neighbour_mb:.0f})", own_mb - CACHE_MB, "MB")
    summary = RunFolder(system.folder).read_summary()
    assert summary["miss_rate"] == 1 and "policy replaced" not in summary["events"], summary
    report("Overhead at the end", own_mb - CACHE_MB, "MB", at_most=STATED_OVERHEAD_MB)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cpu, offloading, overload, memory)}
    for name in sys.argv[1:] or ["cpu", "offloading", "overload"]:
        parts[name]()
