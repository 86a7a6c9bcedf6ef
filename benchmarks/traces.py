"""Reading a large log beside DuckDB's own scan and sort, and slot time against catalogue size."""

import multiprocessing
import os
import resource
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
import numpy as np

from edgefed.scenario import load_scenario
from harness import best_seconds, report

REQUESTS = 10_000_000
SLOTS, SLOT_REQUESTS = 1_200, 175  # enough to ask for each of 100,000 objects


def write_log(path: Path, requests: int, shuffled: bool) -> None:
    """A day of a busy site: up to a million URLs with a long tail, and 100,000 clients."""
    # Servers log a request when it ends, so even an orderly log is a little out of order.
    place = f"hash(i, 'time') % {requests}" if shuffled else "i + hash(i, 'time') % 50"
    duckdb.sql(f"""
        COPY (
            SELECT round(1.7e9 + ({place}) * 86400 / {requests}, 3) AS time,
                'u' || hash(i, 'client') % 100000 AS client,
                '/media/' || rank || '.jpg' AS url,
                1000 + hash(rank) % 99000 AS size
            FROM (SELECT i, (1e6 ** (hash(i) / 2 ** 64))::INT AS rank FROM range({requests}) r(i))
        ) TO '{path}'
    """)


def write_web_log(table: Path, path: Path) -> None:
    """The same rows in the combined log format of Apache and nginx."""
    clock = "strftime(make_timestamp((time * 1e6)::BIGINT), '%d/%b/%Y:%H:%M:%S')"
    agent = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
    line = f"""client || ' - - [' || {clock} || ' +0000] "GET ' || url || ' HTTP/1.1" 200 '
        || size || ' "-" "{agent}"'"""
    duckdb.sql(f"COPY (SELECT {line} FROM '{table}') TO '{path}' (header false, quote '')")


def scan_and_sort(path: Path) -> None:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(f"CREATE TABLE log AS FROM '{path}' ORDER BY time")


def read_seconds_and_gigabytes(path: Path) -> tuple[float, float]:
    """From the file to each node's part, ready to run."""
    from edgefed.workloads.building import build_world

    scenario = load_scenario().changed({"trace.path": str(path)})
    seconds = best_seconds(lambda: build_world(scenario), repeats=3)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def report_reading(path: Path, peer_s: float, at_most: float) -> None:
    # A process of its own, so that the peak of memory is the reader's.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        own_s, gigabytes = pool.submit(read_seconds_and_gigabytes, path).result()
    report(f"  edgefed, from {path.name} to each node's part", own_s, "s")
    report("    over DuckDB", own_s / peer_s, "×", at_most=at_most)
    report("    peak memory", gigabytes, "GB", at_most=2)


def reading(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        path = folder / name
        write_log(path, REQUESTS, shuffled=name == "shuffled.csv")
        os.sync()  # or the kernel would be writing the file out during the timings
        peer_s = best_seconds(lambda path=path: scan_and_sort(path), repeats=3)
        report(f"{name}, {REQUESTS:,} requests: DuckDB's scan and sort", peer_s, "s")
        report_reading(path, peer_s, at_most=2)
        if name == "log.csv":
            write_web_log(path, folder / "access.log")
            os.sync()
            report_reading(folder / "access.log", peer_s, at_most=3)
        for written in folder.iterdir():
            written.unlink()


def slot_seconds(folder: Path, objects: int, policy: str) -> float:
    """Half the requests go to 100 objects, and half in turn to all: equal demand at any size."""
    from edgefed.runs.inline import for_policy, initial_model, simulate
    from edgefed.workloads.building import build_world

    rng, requests = np.random.default_rng(0), SLOTS * SLOT_REQUESTS
    names = rng.integers(100, size=requests)
    names[::2] = rng.permutation(requests // 2) % objects
    path = folder / "objects.csv"
    np.savetxt(path, names, "%d", header="object", comments="")
    scenario = load_scenario().changed({"trace.path": str(path), "policy": policy})
    world = for_policy(build_world(scenario), train=False)
    assert world.catalogue.kinds == objects
    model = initial_model(world)
    return best_seconds(lambda: simulate(world, model), repeats=2) / SLOTS


def scaling(folder: Path) -> None:
    for policy in ("lru", "greedy", "bicc"):
        small_s, large_s = (slot_seconds(folder, objects, policy) for objects in (1_000, 100_000))
        report(f"{policy}: a slot of 7 nodes, 1,000 objects", small_s * 1e6, "µs")
        report("  100,000 objects over 1,000", large_s / small_s, "×", at_most=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reading(Path(scratch), ["log.csv", "shuffled.csv", "log.parquet"])
        scaling(Path(scratch))
