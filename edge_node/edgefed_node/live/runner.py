"""Computing at this node: one function's queue, its limits and its measured times."""

import asyncio
import time

from edgefed.scenario.live import Function
from edgefed_node.live.answers import Answer, NoAnswerError, overloaded
from edgefed_node.live.freshness import forwarded, freshness
from edgefed_node.live.upstream import Upstream
from edgefed_node.live.workers import Workers
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.messages import Load
from edgefed_protocol.live.totals import Totals

_FIRST_GUESS_S = 0.1  # of a call's time, until one has been measured
_CALLS_IN_THE_MEAN = 32


class Runner:
    def __init__(self, function: Function, node: int, totals: Totals) -> None:
        self.function, self._node, self._totals = function, node, totals
        self.backend = Upstream(function) if function.upstream else Workers(function)
        self.load = Load(calls=0, mean_s=_FIRST_GUESS_S)
        self._turns = asyncio.Semaphore(function.concurrency)
        self._measured_calls = 0

    @property
    def wait_s(self) -> float:
        """How long a call that came now would wait for its turn."""
        return self.load.wait_s(self.function.concurrency)

    async def run(self, call: Call) -> Answer:
        """Call the function exactly once, or raise NoAnswerError."""
        function = self.function
        if self.load.calls >= function.concurrency + function.queue:
            raise overloaded(f"This function's queue of {function.queue:,} calls is full.")
        self.load.calls += 1
        try:
            await self._wait_for_turn()
            try:
                return await self._call(call)
            finally:
                self._turns.release()
        finally:
            self.load.calls -= 1

    async def _wait_for_turn(self) -> None:
        try:
            async with asyncio.timeout(self.function.timeout_s):
                await self._turns.acquire()
        except TimeoutError:
            raise overloaded("The call waited in the queue for all of timeout_s.") from None

    async def _call(self, call: Call) -> Answer:
        function, started_s = self.function, time.monotonic()
        try:
            async with asyncio.timeout(function.timeout_s):
                status, headers, body = await self.backend.call(call)
        except TimeoutError:
            cause = f"The function took longer than timeout_s, which is {function.timeout_s:g}."
            raise NoAnswerError(504, cause) from None
        finally:
            now_s = time.monotonic()
            took_s = min(now_s - started_s, function.timeout_s)  # more if the node was paused
            self._measure(took_s)
        age_s, fresh_s = freshness(status, headers, function, now_s - started_s)
        headers = forwarded(headers)
        return Answer(status, headers, body, took_s, self._node, now_s - age_s, now_s + fresh_s)

    def _measure(self, took_s: float) -> None:
        self._totals.computed_s += took_s
        self._measured_calls = min(self._measured_calls + 1, _CALLS_IN_THE_MEAN)
        self.load.mean_s += (took_s - self.load.mean_s) / self._measured_calls
