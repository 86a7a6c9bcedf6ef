"""Running a user's own classes so that they can neither hang a command nor end it in silence."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, TypeVar

from edgefed.base.errors import EdgefedError, RunError

if TYPE_CHECKING:  # or `--help` would wait for the scenario's classes to be built
    from edgefed.scenario import Scenario

T = TypeVar("T")

LOOK_EVERY_S = 0.5

user_folders: list[str] = []


def import_from(folder: Path) -> None:
    """Put it last on the path, so that a user's module is found there but shadows nothing."""
    if (path := str(folder.resolve())) not in user_folders:
        user_folders.append(path)
        sys.path.append(path)


def use_one_thread() -> None:
    """Keep numerical libraries to one thread. Most read this only as they are imported.

    A fork does not copy OpenMP's threads, so a child that asks for them waits for ever.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@contextmanager
def forking() -> Iterator[None]:
    """Fork within this block, and the child never collects the garbage that it inherits.

    A finaliser, such as that of a gRPC channel, may wait for a thread that a fork does not copy.
    """
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def run_guarded(scenario: Scenario, job: Callable[[], T]) -> T:
    """Do the job. If a user's class hangs, exits or raises, a RunError names its line."""
    if not scenario.own_classes:
        return job()
    try:
        with _Watchdog(scenario, sys._getframe()):
            return job()
    except EdgefedError:
        raise
    except (Exception, SystemExit) as error:
        modules = _own_modules(scenario)
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_globals.get("__name__") in modules:
                place = f"{frame.f_code.co_filename}, line {line}"
                raise RunError(f"{place} ended the run with {error!r}.") from error
        raise


def run_apart(scenario: Scenario, job: Callable[[], T]) -> T:
    """Do the job in a child if it may call a user's class, so that this process can still fork.

    Such a class may start threads or open a GPU, and neither survives a fork.
    """
    if not scenario.own_classes:
        return job()
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(scenario, job, sender))
    with forking():
        child.start()
    sender.close()
    try:
        result, error = receiver.recv()
    except EOFError:
        child.join()
        names = ", ".join(name for _, name in scenario.own_classes)
        raise RunError(f"The process that ran {names} ended with code {child.exitcode}.") from None
    finally:
        child.kill()
        child.join()
    if error:
        raise error
    return result


def _answer(scenario: Scenario, job: Callable[[], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    use_one_thread()
    try:
        answer: tuple[object, Exception | None] = run_guarded(scenario, job), None
    except (EdgefedError, OSError) as error:
        answer = None, error
    sys.stdout.flush()
    sender.send(answer)


class _Watchdog:
    """Interrupts any one call of a user's code that lasts longer than `runtime.wait_s`.

    A timer looks at the stack, so that a slot pays nothing for being watched.
    """

    def __init__(self, scenario: Scenario, outside: FrameType) -> None:
        self._scenario, self._outside = scenario, outside
        self._call: FrameType | None = None
        self._since_s = 0.0
        self._gets_signals = threading.current_thread() is threading.main_thread()

    def __enter__(self) -> None:
        if self._gets_signals:
            self._old_handler = signal.signal(signal.SIGALRM, self._look)
            self._old_timer = signal.setitimer(signal.ITIMER_REAL, LOOK_EVERY_S, LOOK_EVERY_S)

    def __exit__(self, *_: object) -> None:
        if self._gets_signals:
            signal.setitimer(signal.ITIMER_REAL, *self._old_timer)
            signal.signal(signal.SIGALRM, self._old_handler)

    def _look(self, _signal: int, frame: FrameType | None) -> None:
        modules, own_frames = _own_modules(self._scenario), []
        while frame and frame is not self._outside:
            module = frame.f_globals.get("__name__")
            if module == "bdb":  # the user is in a debugger
                self._call = None
                return
            if module in modules:
                own_frames.append(frame)
            frame = frame.f_back
        call, wait_s = own_frames[-1] if own_frames else None, self._scenario.runtime.wait_s
        if call is not self._call:
            self._call, self._since_s = call, time.monotonic()
        elif call and time.monotonic() - self._since_s > wait_s:
            self._since_s = time.monotonic()  # so that it is not raised again while it unwinds
            raise RunError(
                f"{call.f_code.co_qualname} has not returned for {wait_s:g} s, and stands at "
                f"{own_frames[0].f_code.co_filename}, line {own_frames[0].f_lineno}. "
                "If it needs that long, raise runtime.wait_s."
            )


def _own_modules(scenario: Scenario) -> set[str]:
    """The modules that the scenario names, and those of their classes' bases. Imports nothing."""
    modules = set()
    for _, name in scenario.own_classes:
        module, _, path = name.partition(":")
        found = reduce(
            lambda owner, part: getattr(owner, "__dict__", {}).get(part),
            path.split("."),
            sys.modules.get(module),
        )
        modules |= {module, *(base.__module__ for base in getattr(found, "__mro__", ()))}
    return {module for module in modules if not module.startswith(("edgefed", "torch", "abc"))}
