"""Either end of the WebSocket between a node and the cloud."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import ClientWebSocketResponse, WSMsgType, web

from edgefed_protocol.live.messages import HEARTBEAT_S, MAX_STREAM_MESSAGE_BYTES

_MAX_QUEUED_BYTES = 2 * MAX_STREAM_MESSAGE_BYTES


class Stream:
    def __init__(
        self, socket: ClientWebSocketResponse | web.WebSocketResponse, delay_s: float = 0.0
    ) -> None:
        self._socket, self._delay_s = socket, delay_s
        self._queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()
        self._queued_bytes = 0
        self._ended = asyncio.Event()

    def send(self, message: bytes) -> None:
        """Never waits. If the other end does not keep up, the stream ends."""
        self._queued_bytes += len(message)
        if self._queued_bytes > _MAX_QUEUED_BYTES:
            self.end()
        else:
            self._queue.put_nowait((time.monotonic() + self._delay_s, message))

    def end(self) -> None:
        self._ended.set()

    async def flush(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), HEARTBEAT_S)

    async def run(self, on_message: Callable[[bytes], None]) -> None:
        """Carry messages both ways until the stream ends. Raises what `on_message` raises."""
        jobs = self._read(on_message), self._write(), self._ended.wait()
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._socket.close(), 1)

    async def _read(self, on_message: Callable[[bytes], None]) -> None:
        async for message in self._socket:
            if message.type == WSMsgType.BINARY:
                on_message(message.data)

    async def _write(self) -> None:
        with suppress(ConnectionError):
            while True:
                due_s, message = await self._queue.get()
                if (early_s := due_s - time.monotonic()) > 0:
                    await asyncio.sleep(early_s)
                await self._socket.send_bytes(message)
                self._queued_bytes -= len(message)
                self._queue.task_done()
