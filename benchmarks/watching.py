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

from edgefed.runs.folder import RunFolder

EDGEFED = str(Path(sys.executable).with_name("edgefed"))
POLL_S = 0.05


@dataclass
class Watched:
    wall_s: float = 0.0
    round_ended_s: dict[int, float] = field(default_factory=dict)  # since the launch
    cpu_s: dict[int, dict[str, float]] = field(default_factory=dict)  # by round seen and process
    peak_pss_bytes: int = 0
    peak_rss_bytes: dict[str, int] = field(default_factory=dict)  # until the cloud is done
    summary: dict = field(default_factory=dict)


def watch_run(*arguments: str, memory_every_s: float | None = None) -> Watched:
    """Reading memory slows a run, so time one run and weigh another."""
    watched = Watched()
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as errors:
        run, command = RunFolder(Path(out)), [EDGEFED, "run", "--out", out, *arguments]
        started_s = weighed_s = time.perf_counter()
        launcher = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        while launcher.poll() is None:
            time.sleep(POLL_S)
            now_s, number = time.perf_counter(), _last_round(run)
            with suppress(psutil.Error):  # processes end while they are being read
                if number and number not in watched.round_ended_s:
                    watched.round_ended_s[number] = now_s - started_s
                    processes = _processes(launcher.pid, run).items()
                    watched.cpu_s[number] = {n: sum(p.cpu_times()[:2]) for n, p in processes}
                if memory_every_s and now_s - weighed_s >= memory_every_s:
                    weighed_s = now_s
                    _weigh(watched, _processes(launcher.pid, run), run)
        watched.wall_s = time.perf_counter() - started_s
        if launcher.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read().decode())
        watched.summary = run.read_summary()
    return watched


def _last_round(run: RunFolder) -> int:
    with suppress(FileNotFoundError, ValueError, IndexError), run.metrics.open("rb") as file:
        file.seek(max(file.seek(0, 2) - 2048, 0))
        return int(file.read().split(b"\n")[-2].partition(b",")[0])
    return 0


def _processes(launcher_id: int, run: RunFolder) -> dict[str, psutil.Process]:
    ids = {"launcher": launcher_id}
    with suppress(FileNotFoundError):
        ids |= json.loads((run.path / "processes.json").read_text())
    return {name: psutil.Process(pid) for name, pid in ids.items() if psutil.pid_exists(pid)}


def _weigh(watched: Watched, processes: dict[str, psutil.Process], run: RunFolder) -> None:
    memory = {name: process.memory_full_info() for name, process in processes.items()}
    watched.peak_pss_bytes = max(watched.peak_pss_bytes, sum(m.pss for m in memory.values()))
    # The launcher's closing work is short, so whether a sample meets it is chance.
    if not run.played:
        for name, used in memory.items():
            watched.peak_rss_bytes[name] = max(watched.peak_rss_bytes.get(name, 0), used.rss)
