"""A node's HTTP/1.1 server. httptools parses, and this file only keeps connections in order.

A handler may answer at once, with no task and no coroutine. That is why this server exists: with
aiohttp or uvicorn, a cache hit takes about twice the CPU.
"""

import asyncio
import ssl
import sys
import time
import traceback
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from email.utils import formatdate
from functools import cache, lru_cache
from http.client import responses
from typing import Any, NamedTuple, cast

import httptools

from edgefed_protocol.live.calls import Headers
from edgefed_protocol.live.serving import BACKLOG, IDLE_CONNECTION_S, in_background, naming_address

MAX_HEAD_BYTES = 2**16
_SWEEPS_UNTIL_IDLE = 15
_LINGER_S = 5.0
_WITHOUT_BODY = 204, 304


class Response(NamedTuple):
    status: int
    headers: bytes = b""  # from `header_lines`; Date and Content-Length are added
    body: bytes = b""


def header_lines(headers: Headers) -> bytes:
    """No name or value may hold a line break."""
    return "".join([f"{name}: {value}\r\n" for name, value in headers]).encode()


def text_response(status: int, text: str, headers: Headers | None = None) -> Response:
    headers = [("Content-Type", "text/plain; charset=utf-8"), *(headers or [])]
    return Response(status, header_lines(headers), f"{text}\n".encode())


class Request:
    """A request whose head has arrived. Its body may still be on the way."""

    def __init__(
        self,
        transport: asyncio.Transport,
        method: str,
        target: str,
        headers: dict[bytes, bytes],  # the first value under each name, which is in lower case
        keeps_connection: bool,
    ) -> None:
        self.transport, self.method, self.target, self.headers = transport, method, target, headers
        self.keeps_connection, self.is_complete = keeps_connection, False
        self._body, self._limit_bytes = bytearray(), sys.maxsize
        self._ended: asyncio.Event | None = None

    @property
    def has_body(self) -> bool:
        return bool(self._body) or not self.is_complete

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode("latin-1").strip(" \t")

    async def read(self, limit_bytes: int, timeout_s: float) -> bytes | None:
        """The body, or None once it is over the limit. Raises TimeoutError or ConnectionError."""
        self._limit_bytes = limit_bytes
        if max(len(self._body), int(self.header(b"content-length") or 0)) > limit_bytes:
            return None
        if not (self.is_complete or self.transport.is_closing()):
            if self.header(b"expect").lower() == "100-continue":
                self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._ended = asyncio.Event()
            await asyncio.wait_for(self._ended.wait(), timeout_s)
        if len(self._body) > limit_bytes:
            return None
        if not self.is_complete:
            raise ConnectionError
        return bytes(self._body)

    def _add(self, chunk: bytes) -> None:
        self._body += chunk
        if len(self._body) > self._limit_bytes:
            self._stop_reading()

    def _stop_reading(self) -> None:
        if self._ended:
            self._ended.set()


# A coroutine runs on when its caller hangs up, since others may be waiting for its result.
Handler = Callable[[Request], Response | Coroutine[Any, Any, Response]]


@asynccontextmanager
async def serving_http(
    handler: Handler, host: str, port: int, tls: ssl.SSLContext | None = None, *, grace_s: float
) -> AsyncIterator[int]:
    """Yields the port. On leaving, the requests in hand get `grace_s` to finish."""
    connections: set[_Connection] = set()
    with naming_address(host, port):
        server = await asyncio.get_running_loop().create_server(
            lambda: _Connection(handler, connections), host, port, ssl=tls, backlog=BACKLOG
        )
    try:
        async with in_background(_close_idle(connections)):
            yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        deadline_s = time.monotonic() + grace_s
        while connections and time.monotonic() < deadline_s:
            for connection in list(connections):
                connection.close_after_answer()
            await asyncio.sleep(0.01)
        for connection in list(connections):
            connection.abort()


async def _close_idle(connections: set["_Connection"]) -> None:
    """One timer for all connections, since a timer for each request would double a hit's cost."""
    while True:
        await asyncio.sleep(IDLE_CONNECTION_S / _SWEEPS_UNTIL_IDLE)
        for connection in list(connections):
            connection.sweep()


class _Connection(asyncio.Protocol):
    """Answers one request at a time, in order. It is in `connections` until it has no work left."""

    def __init__(self, handler: Handler, connections: set["_Connection"]) -> None:
        self._handler, self._connections = handler, connections
        self._loop, self._parser = asyncio.get_running_loop(), httptools.HttpRequestParser(self)
        self._target, self._headers = b"", dict[bytes, bytes]()  # of the head that is arriving
        self._arriving: Request | None = None  # the request whose body is arriving
        self._unanswered: deque[Request] = deque()
        self._answering: asyncio.Task[None] | asyncio.Handle | None = None
        self._head_bytes = self._idle_sweeps = self._unsent_bytes = 0
        self._may_write, self._is_reading, self._is_ending = True, True, False
        self._is_lost = False

    def close_after_answer(self) -> None:
        if self._unanswered:
            self._unanswered[0].keeps_connection = False
        elif not self._is_lost:
            self._transport.close()

    def abort(self) -> None:
        if self._answering:
            self._answering.cancel()
        if not self._is_lost:
            self._transport.abort()

    def sweep(self) -> None:
        """Cut off a client that has long neither finished a request nor taken any of an answer."""
        if self._answering:
            return
        before_bytes, self._unsent_bytes = (
            self._unsent_bytes,
            self._transport.get_write_buffer_size(),
        )
        self._idle_sweeps = self._idle_sweeps + 1 if self._unsent_bytes == before_bytes else 0
        if self._idle_sweeps > _SWEEPS_UNTIL_IDLE:
            self.abort()

    # Called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = self._is_ending = True
        del self._parser  # which refers back to this object, and would wait for the collector
        if self._arriving:
            self._arriving._stop_reading()
        if not self._answering:
            self._connections.discard(self)

    def pause_writing(self) -> None:
        self._may_write = False

    def resume_writing(self) -> None:
        self._may_write = True
        self._loop.call_soon(self._answer_next)

    def data_received(self, data: bytes) -> None:
        if self._is_ending:
            return None
        self._head_bytes += len(data)  # set back to zero whenever the parser gets past a head
        try:
            self._parse(data)
        except httptools.HttpParserError:
            return self._reject(text_response(400, "The request is not valid HTTP."))
        if self._head_bytes > MAX_HEAD_BYTES:
            return self._reject(text_response(431, "The request's headers are too large."))
        return self._answer_next()

    # Called by the parser.

    def on_message_begin(self) -> None:
        self._target, self._headers = b"", {}

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._arriving:  # or else it is a trailer
            self._headers.setdefault(name.lower(), value)

    def on_headers_complete(self) -> None:
        parser, self._head_bytes = self._parser, 0
        if not parser.should_upgrade():
            method, target = parser.get_method().decode(), self._target.decode("latin-1")
            keeps = parser.should_keep_alive() and parser.get_http_version() == "1.1"
            self._arriving = Request(self._transport, method, target, self._headers, keeps)
            self._unanswered.append(self._arriving)

    def on_body(self, chunk: bytes) -> None:
        assert self._arriving
        self._head_bytes = 0
        self._arriving._add(chunk)

    def on_message_complete(self) -> None:
        if request := self._arriving:
            request.is_complete, self._arriving = True, None
            request._stop_reading()

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                # Java and curl offer HTTP/2 like this, and the parser then skips the body. So the
                # offer is declined by parsing the request again without it.
                if self._headers.pop(b"upgrade", None) is None:
                    raise httptools.HttpParserError from None
                head = [b"%b %b HTTP/1.1" % (self._parser.get_method(), self._target)]
                head += map(b": ".join, self._headers.items())
                data = b"\r\n".join([*head, b"", data[upgrade.args[0] :]])
                self._parser = httptools.HttpRequestParser(self)
        return None

    def _answer_next(self) -> None:
        unanswered = self._unanswered
        if unanswered and self._may_write and not (self._answering or self._is_ending):
            try:
                response = self._handler(unanswered[0])
            except Exception:
                response = _own_fault()
            if isinstance(response, Response):
                # Sent once the loop has read from all the connections that are ready. Under load,
                # doing all the reads and then all the writes takes a third less CPU.
                self._answering = self._loop.call_soon(self._send, response)
            else:
                self._answering = self._loop.create_task(self._send_when_ready(response))
        # A client that sends requests faster than it takes the answers must not fill the memory.
        should_read = len(unanswered) <= bool(self._answering) or self._is_ending
        if should_read != self._is_reading and not self._transport.is_closing():
            self._is_reading = should_read
            (self._transport.resume_reading if should_read else self._transport.pause_reading)()

    async def _send_when_ready(self, answering: Coroutine[Any, Any, Response]) -> None:
        try:
            response = await answering
        except Exception:
            response = _own_fault()
        self._send(response)

    def _send(self, response: Response) -> None:
        request, self._answering, self._idle_sweeps = self._unanswered.popleft(), None, 0
        if self._is_lost:
            self._connections.discard(self)
        elif not self._is_ending:
            keeps_connection = request.keeps_connection and request.is_complete
            self._write(response, keeps_connection, with_body=request.method != "HEAD")
            if not keeps_connection:
                self._end(client_is_sending=not request.is_complete or bool(self._unanswered))
            if self._unanswered or not self._is_reading:
                self._answer_next()

    def _reject(self, response: Response) -> None:
        """Nothing after a malformed request can be read. No earlier one may get this answer."""
        if all(request is self._arriving for request in self._unanswered):
            self._write(response, keeps_connection=False, with_body=True)
        if self._arriving:
            self._arriving._stop_reading()
        self._end(client_is_sending=True)

    def _write(self, response: Response, keeps_connection: bool, with_body: bool) -> None:
        status, headers, body = response
        head = _status_line(status) + _date_line(int(time.time())) + headers
        if not keeps_connection:
            head += b"Connection: close\r\n"
        if status in _WITHOUT_BODY:
            head, with_body = head + b"\r\n", False
        else:
            head += b"Content-Length: %d\r\n\r\n" % len(body)
        if not self._transport.is_closing():
            self._transport.writelines((head, body) if with_body and body else (head,))

    def _end(self, client_is_sending: bool) -> None:
        self._is_ending = True
        if not client_is_sending:
            return self._transport.close()
        # Closing with data unread resets the connection, and the client might lose the answer.
        with suppress(NotImplementedError, RuntimeError):  # TLS cannot, and a closed one need not
            self._transport.write_eof()
        self._loop.call_later(_LINGER_S, self._transport.close)
        return None


def _own_fault() -> Response:
    traceback.print_exc()
    return text_response(500, "The node failed. Its log has the cause.")


@cache
def _status_line(status: int) -> bytes:
    return f"HTTP/1.1 {status} {responses.get(status, '')}\r\n".encode()


@lru_cache(maxsize=1)
def _date_line(unix_s: int) -> bytes:
    return header_lines([("Date", formatdate(unix_s, usegmt=True))])
