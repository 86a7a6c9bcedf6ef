"""Child processes that are restarted when killed, and that never outlive their launcher.

They are forked, so torch and the compiled rules are loaded once and their memory is shared. That
is safe because the launcher itself starts no thread, never uses gRPC, and calls no user's policy.
"""

import gc
import json
import mmap
import multiprocessing
import multiprocessing.connection
import os
import signal
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Self

from edgefed.base.errors import RunError, log_failure
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed_testbed.user_code import use_one_thread

MAX_RESTARTS = 5  # of each process
STOP_GRACE_S = 3.0
MAX_CAUSE_BYTES = 4096


class Supervisor:
    def __init__(self, folder: RunFolder, ids_file: Path | None = None) -> None:
        self._folder, self._ids_file = folder, ids_file or folder.path / "processes.json"
        self._jobs: dict[str, Callable[[], object]] = {}
        self._running: dict[str, BaseProcess] = {}
        self._services: set[str] = set()
        self._restarts: Counter[str] = Counter()
        # Each child leaves its failure in shared memory, since a full disk takes no log.
        self._causes: dict[str, mmap.mmap] = {}
        # Only the launcher holds the writing end, so its death, however sudden, closes the pipe.
        self._lifeline, self._lifeline_end = os.pipe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._lifeline_end)
        _reap(list(self._running.values()), STOP_GRACE_S)
        os.close(self._lifeline)
        self._ids_file.unlink(missing_ok=True)

    def start(self, name: str, job: Callable[[], object]) -> None:
        """Run the job in its own process group, with its output in the run's logs."""
        self._jobs[name], self._causes[name] = job, mmap.mmap(-1, MAX_CAUSE_BYTES)
        self._folder.log(name).parent.mkdir(exist_ok=True)
        # The collector would otherwise write to every shared page and so copy it.
        gc.freeze()
        process = multiprocessing.get_context("fork").Process(target=self._child, args=(name,))
        process.start()
        self._running[name] = process
        ids = {name: process.pid for name, process in self._running.items()}
        write_atomically(self._ids_file, json.dumps(ids).encode())

    def start_service(self, name: str, job: Callable[[], object]) -> None:
        """Start a job that has no end of its own. A clean exit is its answer to SIGTERM."""
        self._services.add(name)
        self.start(name, job)

    def stop(self, names: Iterable[str], grace_s: float = STOP_GRACE_S) -> None:
        """Ask these processes to end, and after `grace_s` kill them and all that they started."""
        processes = [self._running.pop(name) for name in names if name in self._running]
        for process in processes:
            process.terminate()
        _reap(processes, grace_s)

    def is_running(self, name: str) -> bool:
        return name in self._running

    def watch(self, timeout_s: float) -> None:
        """Wait a while. Restart what was killed; raise if a process failed by itself."""
        multiprocessing.connection.wait([p.sentinel for p in self._running.values()], timeout_s)
        for name, process in list(self._running.items()):
            if process.exitcode is None:
                continue
            _kill_group(self._running.pop(name))
            code = process.exitcode
            if code == 0 and name not in self._services:
                continue
            if code > 0 or self._restarts[name] == MAX_RESTARTS:
                raise RunError(self._failure(name, code))
            self._restarts[name] += 1
            fate = f"killed by {signal.Signals(-code).name}" if code else "told to stop"
            self._folder.add_event("process restarted", member=name, cause=f"{name} was {fate}")
            self.start(name, self._jobs[name])

    def _failure(self, name: str, exit_code: int) -> str:
        log = self._folder.log(name)
        cause = self._causes[name][:].rstrip(b"\0").decode(errors="replace")
        if exit_code < 0:
            cause = f"it was killed by {signal.Signals(-exit_code).name} again and again."
        elif not cause:  # one of Flower's programs, which exit after logging why
            lines = log.read_text(errors="replace").strip().splitlines()
            cause = lines[-1] if lines else f"it ended with code {exit_code}."
        return f"{name} failed: {cause} Its log is {log}."

    def _child(self, name: str) -> None:
        # Its own session, so that Ctrl-C reaches the launcher alone.
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # in place of any handler of the launcher's
        os.close(self._lifeline_end)
        log = os.open(self._folder.log(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        os.dup2(log, 1)
        os.dup2(log, 2)
        threading.Thread(target=self._follow_launcher, daemon=True).start()
        use_one_thread()
        try:
            self._jobs[name]()
        except Exception as error:
            cause = log_failure(error)
            self._causes[name].write(cause.encode(errors="replace")[:MAX_CAUSE_BYTES])
            sys.exit(cause)

    def _follow_launcher(self) -> None:
        os.read(self._lifeline, 1)
        os.killpg(0, signal.SIGTERM)
        time.sleep(STOP_GRACE_S)
        os.killpg(0, signal.SIGKILL)


def _reap(processes: list[BaseProcess], grace_s: float) -> None:
    deadline_s = time.monotonic() + grace_s
    for process in processes:
        process.join(max(deadline_s - time.monotonic(), 0))
    for process in processes:
        _kill_group(process)


def _kill_group(process: BaseProcess) -> None:
    assert process.pid is not None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()  # in case it had not yet made its group
    process.join()


def free_ports(count: int) -> list[int]:
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    """A port that is left in TIME_WAIT, so for a minute the kernel gives it to nobody else.

    Otherwise a member that asks for any port may get another's. A server can bind it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()  # the side that closes first is the one that waits
    return address[1]
