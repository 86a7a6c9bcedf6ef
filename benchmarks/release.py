"""Whole runs beside release 0.2.0, and the first run after an install beside a warm one.

The release is taken from this checkout's history, and runs on the same libraries. `lfu` has not
changed since, so its rows compare the machinery alone.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from harness import report

RELEASE, REPEATS = "4489a67", 3
PACKAGES = ("core", "protocol", "ledger", "server", "edge_node", "testbed")
CHECKOUT = Path(__file__).resolve().parents[1]


def run_seconds(tree: Path, cache: Path, *arguments: str) -> float:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(tree / package) for package in PACKAGES),
        "NUMBA_CACHE_DIR": str(cache),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with TemporaryDirectory() as out:
        command = [sys.executable, "-c", "from edgefed_testbed.cli import main; main()", "run"]
        started_s = time.perf_counter()
        subprocess.run(
            [*command, f"--out={out}", *arguments], env=environment, check=True, capture_output=True
        )
        return time.perf_counter() - started_s


def write_log(path: Path) -> None:
    rng = np.random.default_rng(0)
    objects, clients = rng.zipf(1.2, 30_000) % 5_000, rng.integers(500, size=30_000)
    np.savetxt(path, np.c_[objects, clients], "%d", ",", header="object,client", comments="")


def main() -> None:
    with TemporaryDirectory() as scratch:
        release, cache, log = (Path(scratch, name) for name in ("release", "numba", "log.csv"))
        release.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
        subprocess.run(["tar", "-x"], cwd=release, input=archive, check=True)
        write_log(log)
        on_log = f"--set=trace.path={log}", "--set=network.cache_share=0.01"
        cases = {
            "the default run": (),
            "city, 3 rounds": ("city", "--set=training.rounds=3", "--set=evaluation.slots=40"),
            "a log of 30,000 requests": on_log,
            "lfu on paper": ("--policy=lfu",),
        }

        cold_s = run_seconds(CHECKOUT, cache)
        for tree in (release, CHECKOUT):
            run_seconds(tree, cache, *on_log, "--set=training.rounds=1")
        run_seconds(release, cache, "--set=training.rounds=1", "--set=evaluation.slots=4")
        for name, arguments in cases.items():
            # In turns, so that a slow spell of the machine falls on both.
            pairs_s = [
                [run_seconds(tree, cache, *arguments) for tree in (release, CHECKOUT)]
                for _ in range(REPEATS)
            ]
            before_s, now_s = np.min(pairs_s, axis=0)
            report(name, now_s, "s")
            report(f"  over 0.2.0's {before_s:.1f} s", now_s / before_s, "×", at_most=1.1)
            if not arguments:
                report(
                    "  the first run after an install, over it", cold_s / now_s, "×", at_most=1.5
                )


if __name__ == "__main__":
    main()
