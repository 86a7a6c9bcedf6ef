"""Where jobs run: on this machine's cores or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from edgefed.base.errors import InputError, RunError
from edgefed_testbed.user_code import forking, import_from, use_one_thread

Finished = Iterator[tuple[int, Any]]  # a call's index and its result, as each one ends

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60


@dataclass(frozen=True)
class Workers:
    count: int | None = None  # default: one for each core that this process may use
    cluster: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        if self.count and self.cluster:
            raise InputError("A cluster brings its own workers. Drop --workers or --cluster.")

    def map(
        self, function: Callable[..., Any], calls: Sequence[tuple]
    ) -> AbstractContextManager[Finished]:
        """Start the calls. Leaving the context, for any reason, stops those that remain."""
        if self.cluster:
            return _on_cluster(function, calls, self.cluster)
        return _on_cores(function, calls, min(self.count or _usable_cores(), len(calls)))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _on_cores(
    function: Callable[..., Any], calls: Sequence[tuple], count: int
) -> Iterator[Finished]:
    # Workers end when this pipe closes, which it does even if this process is killed.
    lifeline = os.pipe()
    # Forked, so that they share whatever is imported by now: torch, if a learner was chosen.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_worker, lifeline)
    try:
        with forking():  # the pool forks all its workers for the first call
            futures = {pool.submit(function, *call): index for index, call in enumerate(calls)}
        yield ((futures[future], future.result()) for future in as_completed(futures))
    except BrokenProcessPool as error:
        raise RunError(
            "A worker was killed, perhaps for lack of memory. "
            "Run the command again with fewer --workers. `compare` also takes --resume."
        ) from error
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown()


def _start_worker(lifeline_read: int, lifeline_write: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    os.close(lifeline_write)
    os.dup2(2, 1)  # a policy's prints stay out of the table
    use_one_thread()

    def exit_with_parent() -> None:
        os.read(lifeline_read, 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _call_from(folder: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """Let a cluster's worker find the user's modules where the command does."""
    import_from(folder)
    return function(*arguments)


@contextmanager
def _on_cluster(
    function: Callable[..., Any], calls: Sequence[tuple], address: str
) -> Iterator[Finished]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--cluster needs Dask: pip install 'edgefed[cluster]'.") from error

    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at '{address}': {error}. "
            "Give the address that `dask scheduler` printed."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, WORKER_TIMEOUT_S)
        except TimeoutError as error:
            raise RunError(f"No worker has joined. Start one: dask worker {address}") from error
        from_here = partial(_call_from, Path.cwd(), function)
        submitted = client.map(from_here, *zip(*calls, strict=True), pure=False)
        futures = {future: index for index, future in enumerate(submitted)}
        try:
            finished = distributed.as_completed(futures, loop=client.loop)
            yield ((futures[future], future.result()) for future in finished)
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise RunError(
                f"The cluster lost a job: {error} Run the command again. `compare` takes --resume."
            ) from error
