"""Spot checks: computing some purchases again in the background, to catch wrong bytes."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress

from edgefed.runs.folder import RunFolder
from edgefed_node.live.answers import Answer, NoAnswerError
from edgefed_node.live.cache import Cache
from edgefed_node.live.runner import Runner
from edgefed_node.live.tasks import TaskNamer
from edgefed_node.payments import Payments
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.totals import Totals

MAX_QUEUED_BYTES = 32 * 2**20
_ENTRY_BYTES = 4096  # counted for each check, so that tiny results cannot queue without bound
_TRIES, _RETRY_S = 3, 1.0


class SpotChecks:
    def __init__(
        self,
        node: int,
        runners: Mapping[str, Runner],
        cache: Cache,
        payments: Payments,
        namer: TaskNamer,
        totals: Totals,
        run: RunFolder,
    ) -> None:
        self._node, self._runners, self._cache = node, runners, cache
        self._payments, self._namer, self._totals, self._run = payments, namer, totals, run
        self._queue: asyncio.Queue[tuple[Call, bytes, Answer]] = asyncio.Queue()
        self._queued_bytes = 0
        self._impure: set[str] = set()

    def consider(self, call: Call, task: bytes, bought: Answer) -> None:
        # `should_check` comes last, since each call uses up one of the origin's first checks.
        if (
            self._runners[call.function].function.pure
            and self._queued_bytes < MAX_QUEUED_BYTES
            and self._payments.should_check(bought.origin)
        ):
            self._queued_bytes += _size_bytes(call, bought)
            self._queue.put_nowait((call, task, bought))

    async def run(self) -> None:
        """One check at a time, so that they take little from the clients."""
        while True:
            call, task, bought = await self._queue.get()
            if bought.origin not in self._payments.cut_off:
                await self._check(call, task, bought)
            self._queued_bytes -= _size_bytes(call, bought)

    async def _check(self, call: Call, task: bytes, bought: Answer) -> None:
        if (first := await self._compute(call)) is None:
            return
        self._totals.checks += 1
        if first.agrees_with(bought) or (second := await self._compute(call)) is None:
            return
        if not first.agrees_with(second):
            if call.function not in self._impure:
                self._impure.add(call.function)
                cause = f"{call.function} gave two answers to one call"
                self._run.add_event("function is not pure", node=self._node, cause=cause)
            return
        own_hash = self._namer.result_hash(first.headers, first.body)
        origin = await self._payments.dispute(task, bought.result_hash, bought.provenance, own_hash)
        self._cache.drop_where(lambda held: held.answer.origin == origin)
        cause = f"node {origin} signed a wrong result of {call.function}"
        self._run.add_event("seller cut off", node=self._node, cause=cause)

    async def _compute(self, call: Call) -> Answer | None:
        """None if the function keeps failing here, which proves nothing against the seller."""
        for _ in range(_TRIES):
            with suppress(NoAnswerError):
                answer = await self._runners[call.function].run(call)
                if answer.status < 500 and answer.status != 429:
                    return answer
            await asyncio.sleep(_RETRY_S)
        return None


def _size_bytes(call: Call, bought: Answer) -> int:
    return len(call.body) + len(bought.body) + _ENTRY_BYTES
