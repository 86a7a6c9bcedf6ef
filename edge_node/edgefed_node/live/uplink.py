"""A node's stream to the cloud. It reconnects for ever, and nothing waits for it."""

import asyncio
import ssl
import sys
from collections.abc import Callable

import aiohttp
import msgspec
from yarl import URL

from edgefed_protocol.identity.keys import CLOUD
from edgefed_protocol.live.messages import (
    HEARTBEAT_S,
    MAX_STREAM_MESSAGE_BYTES,
    STREAM_PATH,
    ReportEverything,
    ToCloud,
    ToNode,
)
from edgefed_protocol.live.stream import Stream

_decode = msgspec.msgpack.Decoder(ToNode).decode
_RECONNECT_S = 0.25


class Uplink:
    def __init__(self, tls: ssl.SSLContext, cloud_url: URL, link_delay_s: float) -> None:
        self._tls, self._url, self._link_delay_s = tls, cloud_url, link_delay_s
        self._stream: Stream | None = None

    @property
    def is_connected(self) -> bool:
        return self._stream is not None

    def send(self, message: ToCloud) -> None:
        """Dropped if the cloud is away: a new stream starts with a whole report anyway."""
        if self._stream:
            self._stream.send(msgspec.msgpack.encode(message))

    async def flush(self) -> None:
        if self._stream:
            await self._stream.flush()

    async def run(self, on_message: Callable[[ToNode], None]) -> None:
        last_fault = ""
        while True:
            try:
                async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as session:
                    await self._listen(session, on_message)
            except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
                if (fault := f"No stream to the cloud: {error!r}") != last_fault:
                    print(fault, file=sys.stderr, flush=True)
                last_fault = fault
            finally:
                self._stream = None
            await asyncio.sleep(_RECONNECT_S)

    async def _listen(
        self, session: aiohttp.ClientSession, on_message: Callable[[ToNode], None]
    ) -> None:
        async with asyncio.timeout(HEARTBEAT_S):
            socket = await session.ws_connect(
                self._url.with_path(STREAM_PATH),
                ssl=self._tls,
                server_hostname=CLOUD,
                heartbeat=HEARTBEAT_S,
                max_msg_size=MAX_STREAM_MESSAGE_BYTES,
            )
        self._stream = Stream(socket, self._link_delay_s)
        on_message(ReportEverything())
        await self._stream.run(lambda data: on_message(_decode(data)))
