"""The commands that take minutes: the quick reproductions, and runs on Flower's runtime.

`all.py` runs this only if it is named. Give names to time only those. `serve` needs nginx. `chaos`
needs Docker, and builds the image if there is none, which then counts in its first figure.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from commands import seconds, write_scenario
from edgefed_testbed.experiments import STUDIES
from edgefed_testbed.launch.supervisor import free_ports
from harness import report
from watching import EDGEFED

COMPOSE_FILE = Path(__file__).resolve().parents[1] / "docker-compose.yml"
HOSTS = """
scenario = "scenario.toml"
ports = {{cloud = {}, ledger = {}, fleet = {}}}
hosts = [{{name = "here", runs = ["cloud", "ledger"], nodes = 7}}]
"""
PLAN = """
scenario = "scenario.toml"
faults = [{action = "kill", member = "node-3", round = 2, restore_round = 4}]
"""


def serve_seconds(folder: Path, **environment: str) -> float:
    """All nine members on this host, from `start.sh` until the last has ended."""
    (folder / "hosts.toml").write_text(HOSTS.format(*free_ports(3)))
    seconds("deploy hosts.toml --out out/lab", folder)
    path = os.pathsep.join([str(Path(EDGEFED).parent), os.environ["PATH"]])
    started_s = time.perf_counter()
    subprocess.run(
        [folder / "out/lab/here/start.sh"],
        env=os.environ | environment | {"PATH": path},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - started_s


def chaos_seconds(folder: Path, **environment: str) -> float:
    (folder / "plan.toml").write_text(PLAN)
    (folder / "checkout").unlink(missing_ok=True)
    (folder / "checkout").symlink_to(COMPOSE_FILE.parent)  # whose path may hold spaces
    line = f"chaos plan.toml --out out --compose-file checkout/{COMPOSE_FILE.name}"
    return seconds(line, folder, **environment)


RUNS = {
    "flower": partial(seconds, "run scenario.toml --runtime flower"),
    "serve": serve_seconds,
    "chaos": chaos_seconds,
}


def time_run(name: str, folder: Path) -> None:
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(folder / "caches"))
    for what, scale in (("cold", 1), ("warm", 1), ("ten times the input", 10)):
        write_scenario(folder, scale)
        report(f"{name}: {what}", RUNS[name](folder, **caches), "s")


def time_study(name: str, folder: Path) -> None:
    line = f"reproduce {name} --quick"
    report(line, seconds(line, folder), "s")
    report("  again, with every job stored", seconds(line, folder), "s")


def main() -> None:
    for name in sys.argv[1:] or [*STUDIES, *RUNS]:
        with tempfile.TemporaryDirectory() as scratch:
            (time_run if name in RUNS else time_study)(name, Path(scratch))


if __name__ == "__main__":
    main()
