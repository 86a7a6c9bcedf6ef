"""The cloud's gRPC service. It finds out who is calling and hands the stream on."""

import asyncio
from collections.abc import Callable
from typing import Any

import grpc

from edgefed_protocol.identity.keys import Keys, node_index
from edgefed_protocol.identity.tls import SERVER_OPTIONS, listen, peer_name
from edgefed_protocol.reconnect import DISPLACED
from edgefed_protocol.wire.cloud_pb2 import Nothing
from edgefed_protocol.wire.cloud_pb2_grpc import CloudServicer, add_CloudServicer_to_server
from edgefed_server.node_stream import NodeStream, StreamError


class Lobby:
    """The latest open stream of each node, for one of the two calls."""

    def __init__(self) -> None:
        self._streams: dict[int, NodeStream] = {}
        self._arrival = asyncio.Event()
        # The attempt and round whose traders are awaited. Others are sent away as they come.
        self.open_for: tuple[int, int] | None = None

    @property
    def streams(self) -> dict[int, NodeStream]:
        return {node: stream for node, stream in self._streams.items() if stream.is_open}

    def admit(self, stream: NodeStream) -> None:
        # The older stream may belong to a process that died without closing it.
        if older := self._streams.get(stream.node):
            older.close(DISPLACED)
        self._streams[stream.node] = stream
        self._arrival.set()

    async def wait_until(self, ready: Callable[[], bool], timeout_s: float) -> None:
        """Return once `ready()`, or after the timeout."""
        loop = asyncio.get_running_loop()
        deadline_s = loop.time() + timeout_s
        while not ready() and loop.time() < deadline_s:
            self._arrival.clear()
            # `ready` may depend on more than arrivals.
            alarm = loop.call_later(0.05, self._arrival.set)
            await self._arrival.wait()
            alarm.cancel()

    def close(self, cause: str | None = None) -> None:
        for stream in self._streams.values():
            stream.close(cause)


class CloudService(CloudServicer):
    def __init__(self, nodes: int) -> None:
        self.attending, self.trading = Lobby(), Lobby()
        self._nodes = nodes
        self._stopped = asyncio.Event()

    async def start(self, address: str, keys: Keys) -> int:
        self._server = grpc.aio.server(options=SERVER_OPTIONS)
        add_CloudServicer_to_server(self, self._server)
        port = listen(self._server, address, keys)
        await self._server.start()
        return port

    async def stop(self, cause: str | None) -> None:
        """With no cause, this tells the nodes that the run is over."""
        self.attending.close(cause)
        self.trading.close(cause or "the run is over")
        self._cause = cause
        self._stopped.set()
        await self._server.stop(grace=1.0)

    async def Attend(self, _: Any, context: Any) -> None:
        await self._serve(self.attending, context)

    async def Trade(self, _: Any, context: Any) -> None:
        await self._serve(self.trading, context)

    async def AwaitEnd(self, _: Nothing, context: Any) -> Nothing:
        await self._stopped.wait()
        if self._cause:
            await context.abort(grpc.StatusCode.ABORTED, self._cause)
        return Nothing()

    async def _serve(self, lobby: Lobby, context: Any) -> None:
        node = node_index(peer_name(context))
        if node is None or node >= self._nodes:
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "Only this run's nodes may call."
            )
            return
        stream = NodeStream(node, context)
        if lobby is self.attending or await self._is_awaited(stream):
            lobby.admit(stream)
        else:
            stream.close("left out: the round had begun without it")
        await stream.serve()

    async def _is_awaited(self, stream: NodeStream) -> bool:
        """Read a trading stream's greeting, which tells the round that the node has come for."""
        try:
            stream.greeting = await stream.receive()
        except StreamError as error:
            stream.greeting = error  # for the broker to put on record
            return self.trading.open_for is not None
        return (stream.greeting.hello.attempt, stream.greeting.hello.round) == self.trading.open_for
