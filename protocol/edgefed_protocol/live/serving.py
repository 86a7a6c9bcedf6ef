"""Listening for HTTP, and running a live member until it is told to stop."""

import asyncio
import resource
import signal
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

import uvloop
from aiohttp import StreamReader, web

from edgefed.base.errors import RunError

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

IDLE_CONNECTION_S = 75.0
BACKLOG = 1024  # connections that wait to be accepted


@asynccontextmanager
async def listening(
    handler: Handler, host: str, port: int, tls: ssl.SSLContext | None = None, *, grace_s: float
) -> AsyncIterator[int]:
    """An aiohttp server, which can open WebSockets. Yields the port.

    On leaving, the requests in hand get `grace_s` to finish.
    """
    server = web.Server(handler, access_log=None, keepalive_timeout=IDLE_CONNECTION_S)
    runner = web.ServerRunner(server, shutdown_timeout=grace_s)
    await runner.setup()
    try:
        with naming_address(host, port):
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=BACKLOG).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


@contextmanager
def naming_address(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None


async def read_at_most(stream: StreamReader, limit_bytes: int) -> bytes | None:
    """The whole stream, or None as soon as it passes the limit."""
    chunks, size_bytes = [], 0
    while chunk := await stream.readany():
        chunks.append(chunk)
        size_bytes += len(chunk)
        if size_bytes > limit_bytes:
            return None
    return b"".join(chunks)


async def is_set_within(event: asyncio.Event, timeout_s: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout_s)
    return event.is_set()


@asynccontextmanager
async def in_background(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run endless jobs beside the block. If one fails, the block is stopped with its error."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job) for job in jobs]
            yield
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        error: BaseException = errors
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None


def run_until_signalled(serve: Callable[[asyncio.Event], Awaitable[None]]) -> None:
    """Call `serve` with an event that SIGTERM and SIGINT set."""

    async def main() -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await serve(stop)

    allow_many_connections()
    uvloop.run(main())


def allow_many_connections() -> None:
    """Each is an open file, and the usual limit of 1,024 files is below a node's own limits."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
