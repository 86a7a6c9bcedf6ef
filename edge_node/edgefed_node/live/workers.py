"""A function that is Python code. Each call has a process to itself, so it can fail only itself."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections import deque
from contextlib import suppress

import msgspec

from edgefed.base.errors import InputError
from edgefed.scenario.live import Function
from edgefed_node.live import worker
from edgefed_node.live.answers import HEADER_ROOM_BYTES, NoAnswerError, too_large
from edgefed_protocol.live.calls import Call, Reply


class Workers:
    """The runner lets in no more calls than there are workers, so one is always idle."""

    def __init__(self, function: Function) -> None:
        self._all = [_Worker(function) for _ in range(function.concurrency)]
        self._idle = deque(self._all)

    async def open(self) -> None:
        await asyncio.gather(*(each.start() for each in self._all))

    async def close(self) -> None:
        await asyncio.gather(*(each.stop() for each in self._all))

    async def call(self, call: Call) -> Reply:
        chosen = self._idle.popleft()  # idle for longest, so a replaced one has had time to start
        try:
            return await chosen.call(call)
        finally:
            self._idle.append(chosen)


async def check_loads(function: Function, wait_s: float) -> None:
    """Raise InputError unless a worker can import the function."""
    trial = _Worker(function)
    try:
        await asyncio.wait_for(trial.start(), wait_s)
    except TimeoutError:
        raise InputError(
            f"The function '{function.python}' has not loaded after {wait_s:g} s. Its module must "
            "not wait or serve as it is imported. If it needs that long, raise runtime.wait_s."
        ) from None
    finally:
        await trial.stop()


class _Worker:
    """One process, replaced whenever it dies or a call to it is given up."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._process: Process | None = None
        self._starting: asyncio.Task[None] | None = None

    def start(self) -> asyncio.Task[None]:
        self._kill()
        self._starting = asyncio.create_task(self._load())
        return self._starting

    async def stop(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        self._kill()
        if self._process:
            await self._process.wait()

    async def call(self, call: Call) -> Reply:
        process = await self._running_process()
        assert process.stdin
        try:
            process.stdin.write(worker.framed(call))
            reply: Reply = msgspec.msgpack.decode(await self._read(), type=Reply)
        except BaseException:  # it crashed, said too much, or ran out of time
            self.start()
            raise
        if len(reply[2]) > self._function.max_result_bytes:
            raise too_large(self._function.max_result_bytes)
        return reply

    async def _running_process(self) -> Process:
        assert self._starting
        if self._starting.done() and self._process and self._process.returncode is not None:
            self.start()
        try:
            # Shielded, or a function that loads more slowly than its time limit would never load.
            await asyncio.shield(self._starting)
        except InputError as error:
            print(error, file=sys.stderr)
            self.start()
            raise NoAnswerError(502, "The function cannot be loaded.") from None
        assert self._process
        return self._process

    async def _load(self) -> None:
        name = str(self._function.python)
        self._process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", worker.__name__, name),
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        try:
            fault = msgspec.msgpack.decode(await self._read(), type=str)
        except NoAnswerError:
            fault = "its process ended"
        if fault:
            raise InputError(
                f"Cannot load the function '{name}': {fault}. Its module must be beside the "
                "scenario, in the current folder or on PYTHONPATH."
            )

    async def _read(self) -> bytes:
        assert self._process and self._process.stdout
        replies, limit_bytes = self._process.stdout, self._function.max_result_bytes
        try:
            [length] = worker.LENGTH.unpack(await replies.readexactly(worker.LENGTH.size))
            if length > limit_bytes + HEADER_ROOM_BYTES:
                raise too_large(limit_bytes)
            return await replies.readexactly(length)
        except asyncio.IncompleteReadError:
            raise NoAnswerError(502, "The function's process crashed.") from None

    def _kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
