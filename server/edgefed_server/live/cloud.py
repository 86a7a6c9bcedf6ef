"""The live cloud's one port: the nodes' streams, and their statements for the ledger."""

import asyncio
from http import HTTPStatus
from typing import Any

import msgspec
from aiohttp import web
from yarl import URL

from edgefed.base.errors import RunError
from edgefed.base.storage import write_atomically
from edgefed_protocol.identity.member import Member
from edgefed_protocol.ledger_client import LiveLedgerClient
from edgefed_protocol.live import TRAFFIC_FILE
from edgefed_protocol.live.messages import (
    HAND_IN_PATH,
    HEARTBEAT_S,
    MAX_STREAM_MESSAGE_BYTES,
    STREAM_PATH,
    Report,
    Standing,
    ToCloud,
)
from edgefed_protocol.live.serving import in_background, is_set_within, listening, read_at_most
from edgefed_protocol.live.stream import Stream
from edgefed_protocol.live.tls import calling_node, server_context
from edgefed_protocol.live.traffic import read_traffic
from edgefed_server.live.relay import Relay
from edgefed_server.live.rounds import Rounds

_decode = msgspec.msgpack.Decoder(ToCloud).decode
_LEDGER_PATIENCE_S = 3.0
_SAVE_EVERY_S = 2.0


class LiveCloud:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._relay = Relay(member.world.topology)
        self._rounds = Rounds(member, self._relay)
        self._traffic = read_traffic(member.out)
        self._handing_in: set[asyncio.Task[Any]] = set()

    async def serve(self, stop: asyncio.Event) -> None:
        member, url = self._member, URL(f"https://{self._member.cloud_address}")
        self._ledger = LiveLedgerClient(member.ledger_address, member.keys, _LEDGER_PATIENCE_S)
        address = str(url.host), int(url.port or 0)
        async with (
            listening(self._handle, *address, server_context(member.keys), grace_s=0.05),
            in_background(self._rounds.run()),
        ):
            await self._save_traffic()
            while not await is_set_within(stop, _SAVE_EVERY_S):
                await self._save_traffic()
            await self._save_traffic()
            for stream in self._relay.streams.values():
                stream.end()
        for handler in self._handing_in:  # their nodes will hand the same statements in again
            handler.cancel()
        await self._ledger.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        node = calling_node(request.transport)
        if node is not None and request.raw_path == STREAM_PATH:
            return await self._stream(node, request)
        if node is not None and request.raw_path == HAND_IN_PATH:
            return await self._hand_in(node, request)
        return web.Response(status=HTTPStatus.FORBIDDEN)

    async def _stream(self, node: int, request: web.BaseRequest) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(
            heartbeat=HEARTBEAT_S, max_msg_size=MAX_STREAM_MESSAGE_BYTES, compress=False
        )
        await socket.prepare(request)
        stream, host = Stream(socket), str(request.remote)
        self._relay.join(node, stream)
        self._rounds.send_model(node)
        try:
            await stream.run(lambda data: self._hear(node, host, _decode(data)))
        except msgspec.DecodeError as error:
            print(f"Node {node} sent a malformed message: {error}", flush=True)
        finally:
            self._relay.leave(node, stream)
        return socket

    def _hear(self, node: int, host: str, message: ToCloud) -> None:
        if isinstance(message, Report):
            self._relay.pass_on(node, host, message)
            self._rounds.note_report(node, message)
        elif isinstance(message, Standing):
            self._traffic.nodes[node] = message
        else:
            self._rounds.take(node, message)

    async def _hand_in(self, node: int, request: web.BaseRequest) -> web.Response:
        handler = request.task
        self._handing_in.add(handler)
        try:
            statements = await read_at_most(request.content, MAX_STREAM_MESSAGE_BYTES)
            return web.Response(body=await self._ledger.hand_in(node, statements or b""))
        except (RunError, ConnectionError) as error:
            return web.Response(status=HTTPStatus.BAD_GATEWAY, text=str(error))
        finally:
            self._handing_in.discard(handler)

    async def _save_traffic(self) -> None:
        self._traffic.rounds = self._rounds.done
        self._traffic.add_moment()
        data = msgspec.json.encode(self._traffic)
        await asyncio.to_thread(write_atomically, self._member.out / TRAFFIC_FILE, data)
