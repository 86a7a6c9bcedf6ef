"""The policy runs on a thread of its own, so that no request waits for it, even if it hangs."""

import asyncio
import ctypes
import math
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from queue import SimpleQueue

from edgefed.base.errors import RunError, log_failure
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import for_policy
from edgefed.world import World
from edgefed_node.live.judge import Judge, Slot, Verdict

STAND_IN = "formula"
_LOOK_EVERY_S = 0.5


class PolicyThread:
    """A policy that raises or hangs is replaced by `STAND_IN` until the node starts again."""

    def __init__(self, world: World, node: int, run: RunFolder) -> None:
        self._world, self._node, self._run = world, node, run
        self.judge, self._thread = Judge(world, node), _Thread()
        self.fault: str | None = None  # why the policy was replaced

    async def decide(self, slot: Slot) -> Verdict:
        if self.fault is None:
            try:
                return await self._decide_in_time(slot)
            except Exception as error:
                self._replace(log_failure(error))
        return await asyncio.wrap_future(self._thread.submit(partial(self.judge.decide, slot)))

    def close(self) -> None:
        self._thread.stop()

    async def _decide_in_time(self, slot: Slot) -> Verdict:
        deadline_s = self._world.scenario.runtime.slot_deadline_s
        verdict = asyncio.wrap_future(self._thread.submit(partial(self.judge.decide, slot)))
        # Several short waits, so that a node that was paused does not blame its policy on waking.
        looks = math.ceil(deadline_s / _LOOK_EVERY_S)
        try:
            for _ in range(looks):
                await asyncio.wait([verdict], timeout=deadline_s / looks)
                if verdict.done():
                    return verdict.result()
        finally:
            verdict.cancel()
        kind = type(self.judge.host.policy)
        raise RunError(
            f"The policy {kind.__name__} has not returned for {deadline_s:g} s, and stands at "
            f"{self._thread.place(kind.__module__)}. If it needs that long, raise "
            "runtime.slot_deadline_s."
        )

    def _replace(self, fault: str) -> None:
        self.fault = fault
        cause = f"{fault} Node {self._node} goes on with {STAND_IN}."
        self._run.add_event("policy replaced", node=self._node, cause=cause)
        self._thread.stop()
        stand_in = for_policy(self._world, STAND_IN, train=False)
        self.judge, self._thread = Judge(stand_in, self._node), _Thread()


class _Thread(threading.Thread):
    """Like an executor with one worker, but the process can end while a job hangs."""

    def __init__(self) -> None:
        super().__init__(name="policy", daemon=True)
        self._jobs: SimpleQueue[tuple[Callable[[], Verdict], Future[Verdict]] | None] = (
            SimpleQueue()
        )
        self.start()

    def submit(self, job: Callable[[], Verdict]) -> Future[Verdict]:
        verdict: Future[Verdict] = Future()
        verdict.set_running_or_notify_cancel()
        self._jobs.put((job, verdict))
        return verdict

    def run(self) -> None:
        try:
            while work := self._jobs.get():
                job, verdict = work
                try:
                    verdict.set_result(job())
                except Exception as error:
                    verdict.set_exception(error)
        except SystemExit:
            pass

    def stop(self) -> None:
        """Also interrupts an endless loop, which would hold up every request by taking the GIL."""
        if self.ident and self.is_alive():
            interrupt = ctypes.c_ulong(self.ident), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(*interrupt)
        self._jobs.put(None)

    def place(self, module: str) -> str:
        """The deepest line that it is running in this module, or else the deepest of all."""
        frames = list(traceback.walk_stack(sys._current_frames()[self.ident or 0]))
        own = [each for each in frames if each[0].f_globals.get("__name__") == module]
        frame, line = (own or frames)[0]
        return f"{Path(frame.f_code.co_filename).name}, line {line}"
