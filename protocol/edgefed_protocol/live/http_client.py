"""An HTTP/1.1 client for talking to live members, on connections that it keeps open.

httptools parses. aiohttp's client would take more CPU than all the rest of a purchase.
"""

import asyncio
import ssl
from collections import defaultdict
from typing import NamedTuple, cast

import httptools

from edgefed_protocol.live.http_server import MAX_HEAD_BYTES


class Peer(NamedTuple):
    host: str
    port: int
    certified_name: str | None = None  # under TLS, the name that its certificate must have


class Received(NamedTuple):
    status: int
    headers: dict[bytes, bytes]  # by name in lower case
    body: bytes


class HttpClient:
    """Callers keep the time. A request that is cancelled closes its connection."""

    def __init__(self, tls: ssl.SSLContext | None, max_idle_connections: int) -> None:
        self._tls, self._max_idle = tls, max_idle_connections  # to each peer
        self._idle: dict[Peer, list[_Connection]] = defaultdict(list)

    async def send(self, peer: Peer, request: bytes, max_body_bytes: int) -> Received:
        """Send one whole request, once. Raises OSError if no sound reply comes."""
        connection = self._take_idle(peer) or await self._connect(peer)
        try:
            received = await connection.exchange(request, max_body_bytes + MAX_HEAD_BYTES)
        except BaseException:
            connection.transport.abort()
            # The others are probably dead too, and each would cost a request its patience.
            self._close_idle(peer)
            raise
        if len(self._idle[peer]) < self._max_idle:
            self._idle[peer].append(connection)
        else:
            connection.transport.close()
        return received

    def close(self) -> None:
        for peer in list(self._idle):
            self._close_idle(peer)

    def _take_idle(self, peer: Peer) -> "_Connection | None":
        idle = self._idle[peer]
        while idle:
            if not (connection := idle.pop()).transport.is_closing():
                return connection
        return None

    def _close_idle(self, peer: Peer) -> None:
        for connection in self._idle.pop(peer, []):
            connection.transport.abort()

    async def _connect(self, peer: Peer) -> "_Connection":
        _, connection = await asyncio.get_running_loop().create_connection(
            _Connection, peer.host, peer.port, ssl=self._tls, server_hostname=peer.certified_name
        )
        return connection


class _Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Received] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._room_bytes = 0  # for the rest of the reply; none while no reply is due

    def exchange(self, request: bytes, max_bytes: int) -> asyncio.Future[Received]:
        if self.transport.is_closing():
            raise ConnectionError("the connection was closed")
        self._reply, self._room_bytes = asyncio.get_running_loop().create_future(), max_bytes
        self.transport.write(request)
        return self._reply

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._fail("the connection was closed")

    def data_received(self, data: bytes) -> None:
        self._room_bytes -= len(data)
        if self._room_bytes < 0:
            return self._fail("the reply is too long")
        try:
            return self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._fail("the reply is not valid HTTP")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._reply and not self._reply.done():
            status, body = self._parser.get_status_code(), b"".join(self._chunks)
            self._reply.set_result(Received(status, self._headers, body))
        self._reply, self._headers, self._chunks, self._room_bytes = None, {}, [], 0
        if not self._parser.should_keep_alive():
            self.transport.close()

    def _fail(self, cause: str) -> None:
        self.transport.abort()
        if self._reply and not self._reply.done():
            self._reply.set_exception(ConnectionError(cause))
