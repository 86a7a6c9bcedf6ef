"""A node's requests to other members, over mutual TLS."""

import asyncio

import aiohttp
from yarl import URL

from edgefed_node.live.directory import Neighbour
from edgefed_protocol.identity.keys import Keys, node_name
from edgefed_protocol.live.serving import read_at_most
from edgefed_protocol.live.tls import client_context


class LinkError(Exception):
    """The member could not be reached, or answered with an error."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Links:
    def __init__(self, keys: Keys, link_delay_s: float) -> None:
        self._link_delay_s = link_delay_s
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=client_context(keys), use_dns_cache=False),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),  # callers keep the time
        )

    async def ask(self, neighbour: Neighbour, path: str, message: bytes, max_bytes: int) -> bytes:
        if neighbour.url is None:
            raise LinkError("its address is not known yet")
        if self._link_delay_s:
            await asyncio.sleep(self._link_delay_s)
        url = neighbour.url.with_path(path, encoded=True)
        return await self.post(node_name(neighbour.node), url, message, max_bytes)

    async def post(self, member: str, url: URL, message: bytes, max_bytes: int) -> bytes:
        try:
            async with self.session.post(
                url, data=message, server_hostname=member, allow_redirects=False
            ) as response:
                reply = await read_at_most(response.content, max_bytes)
        except aiohttp.ClientError as error:
            raise LinkError(str(error)) from None
        if reply is None or response.status != 200:
            raise LinkError(f"{member} answered {response.status}", response.status)
        return reply
