"""A node's requests to other members, over mutual TLS."""

import asyncio

from edgefed_node.live.directory import Neighbour
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.live.http_client import HttpClient, Peer
from edgefed_protocol.live.tls import client_context

_MAX_IDLE_CONNECTIONS = 64  # to each member


class LinkError(Exception):
    """The member could not be reached, or answered with an error."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Links:
    def __init__(self, keys: Keys, link_delay_s: float) -> None:
        self.tls, self._link_delay_s = client_context(keys), link_delay_s
        self._client = HttpClient(self.tls, _MAX_IDLE_CONNECTIONS)

    async def ask(self, neighbour: Neighbour, path: str, message: bytes, max_bytes: int) -> bytes:
        if neighbour.address is None:
            raise LinkError("its address is not known yet")
        if self._link_delay_s:
            await asyncio.sleep(self._link_delay_s)
        return await self.post(neighbour.address, path, message, max_bytes)

    async def post(self, peer: Peer, path: str, message: bytes, max_bytes: int) -> bytes:
        member = peer.certified_name
        head = f"POST {path} HTTP/1.1\r\nHost: {member}\r\nContent-Length: {len(message)}\r\n\r\n"
        try:
            status, _, reply = await self._client.send(peer, head.encode() + message, max_bytes)
        except OSError as error:
            raise LinkError(f"{member} gave no answer: {error}") from None
        if status != 200:
            raise LinkError(f"{member} answered {status}", status)
        return reply

    def close(self) -> None:
        self._client.close()
