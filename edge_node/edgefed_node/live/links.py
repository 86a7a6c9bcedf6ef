"""A node's requests to other members: HTTP over mutual TLS, on connections that it keeps open.

aiohttp's client would take more CPU than all the rest of a purchase, so httptools is used directly.
"""

import asyncio
from collections import defaultdict
from typing import cast

import httptools
from yarl import URL

from edgefed_node.live.answers import HEADER_ROOM_BYTES
from edgefed_node.live.directory import Neighbour
from edgefed_protocol.identity.keys import Keys, node_name
from edgefed_protocol.live.tls import client_context

_MAX_IDLE_CONNECTIONS = 64  # to each member


class LinkError(Exception):
    """The member could not be reached, or answered with an error."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Links:
    """Callers keep the time. A request that is cancelled closes its connection."""

    def __init__(self, keys: Keys, link_delay_s: float) -> None:
        self.tls, self._link_delay_s = client_context(keys), link_delay_s
        self._idle: dict[str, list[_Connection]] = defaultdict(list)

    async def ask(self, neighbour: Neighbour, path: str, message: bytes, max_bytes: int) -> bytes:
        if neighbour.url is None:
            raise LinkError("its address is not known yet")
        if self._link_delay_s:
            await asyncio.sleep(self._link_delay_s)
        return await self.post(node_name(neighbour.node), neighbour.url, path, message, max_bytes)

    async def post(self, member: str, url: URL, path: str, message: bytes, max_bytes: int) -> bytes:
        connection = self._take_idle(member, url) or await self._connect(member, url)
        head = f"POST {path} HTTP/1.1\r\nHost: {member}\r\nContent-Length: {len(message)}\r\n\r\n"
        try:
            status, reply = await connection.exchange(head.encode() + message, max_bytes)
        except BaseException:
            connection.transport.abort()
            # The others are probably dead too, and each would cost a request its patience.
            self._close_idle(member)
            raise
        if len(self._idle[member]) < _MAX_IDLE_CONNECTIONS:
            self._idle[member].append(connection)
        else:
            connection.transport.close()
        if status != 200:
            raise LinkError(f"{member} answered {status}", status)
        return reply

    def close(self) -> None:
        for member in list(self._idle):
            self._close_idle(member)

    def _take_idle(self, member: str, url: URL) -> "_Connection | None":
        idle = self._idle[member]
        while idle:
            connection = idle.pop()
            if connection.url == url and not connection.transport.is_closing():
                return connection
            connection.transport.abort()
        return None

    def _close_idle(self, member: str) -> None:
        for connection in self._idle.pop(member, []):
            connection.transport.abort()

    async def _connect(self, member: str, url: URL) -> "_Connection":
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: _Connection(url),
                str(url.host),
                int(url.port or 0),
                ssl=self.tls,
                server_hostname=member,
            )
        except OSError as error:
            raise LinkError(f"cannot connect to {member}: {error}") from None
        return connection


class _Connection(asyncio.Protocol):
    """Carries one request at a time."""

    def __init__(self, url: URL) -> None:
        self.url, self._parser = url, httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None
        self._chunks: list[bytes] = []
        self._room_bytes = 0  # for the rest of the reply; none while no reply is due

    def exchange(self, request: bytes, max_bytes: int) -> asyncio.Future[tuple[int, bytes]]:
        """The reply's status and body. Raises LinkError."""
        self._reply = asyncio.get_running_loop().create_future()
        self._room_bytes = max_bytes + HEADER_ROOM_BYTES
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

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        body, self._chunks, self._room_bytes = b"".join(self._chunks), [], 0
        if self._reply and not self._reply.done():
            self._reply.set_result((self._parser.get_status_code(), body))
        self._reply = None
        if not self._parser.should_keep_alive():
            self.transport.close()

    def _fail(self, cause: str) -> None:
        self.transport.abort()
        if self._reply and not self._reply.done():
            self._reply.set_exception(LinkError(cause))
