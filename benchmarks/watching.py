"""Running `edgefed run` as a user would, and watching its phases, CPU time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

EDGEFED = str(Path(sys.executable).with_name("edgefed"))
POLL_S = 0.05


@dataclass
class Watched:
    wall_s: float = 0.0
    round_ended_s: dict[int, float] = field(default_factory=dict)  # since the launch
    member_cpu_s: dict[int, float] = field(default_factory=dict)  # by round, if seen
    peak_pss_bytes: int = 0
    peak_rss_bytes: dict[str, int] = field(default_factory=dict)
    summary: dict = field(default_factory=dict)


def watch_run(*arguments: str, memory_every_s: float | None = None) -> Watched:
    """Reading memory slows a run, so time one run and weigh another."""
    watched = Watched()
    with tempfile.TemporaryDirectory() as out:
        started_s = weighed_s = time.perf_counter()
        command = [EDGEFED, "run", "--json", "--out", out, *arguments]
        with tempfile.TemporaryFile() as errors:
            launcher = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
            while launcher.poll() is None:
                time.sleep(POLL_S)
                now_s, number = time.perf_counter(), _last_round(Path(out, "metrics.csv"))
                # Processes come and go while they are being read.
                with suppress(psutil.Error, OSError):
                    if number and number not in watched.round_ended_s:
                        watched.round_ended_s[number] = now_s - started_s
                        working = _members(launcher.pid, out, skip="baselines").values()
                        watched.member_cpu_s[number] = sum(sum(p.cpu_times()[:2]) for p in working)
                    if memory_every_s and now_s - weighed_s >= memory_every_s:
                        weighed_s = now_s
                        _weigh(
                            watched,
                            _members(launcher.pid, out),
                            has_ended=Path(out, "summary.json").exists(),
                        )
            watched.wall_s = time.perf_counter() - started_s
            if launcher.returncode:
                errors.seek(0)
                raise RuntimeError(errors.read().decode())
        watched.summary = json.loads(Path(out, "summary.json").read_text())
    return watched


def _last_round(metrics: Path) -> int:
    with suppress(FileNotFoundError, ValueError, IndexError), metrics.open("rb") as file:
        file.seek(max(file.seek(0, 2) - 2048, 0))
        return int(file.read().split(b"\n")[-2].partition(b",")[0])
    return 0


def _members(launcher_id: int, out: str, skip: str = "") -> dict[str, psutil.Process]:
    ids = {"launcher": launcher_id}
    with suppress(FileNotFoundError):
        ids |= json.loads(Path(out, "processes.json").read_text())
    return {n: psutil.Process(i) for n, i in ids.items() if n != skip and psutil.pid_exists(i)}


def _weigh(watched: Watched, members: dict[str, psutil.Process], has_ended: bool) -> None:
    memory = {name: process.memory_full_info() for name, process in members.items()}
    watched.peak_pss_bytes = max(watched.peak_pss_bytes, sum(m.pss for m in memory.values()))
    for name, used in memory.items():
        # The launcher's closing work is short, so whether a sample meets it is chance.
        if not has_ended:
            watched.peak_rss_bytes[name] = max(watched.peak_rss_bytes.get(name, 0), used.rss)
