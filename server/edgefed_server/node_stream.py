"""The cloud's end of one node's stream."""

import asyncio
import time
from typing import Any

import grpc
from google.protobuf.message import DecodeError


class StreamError(Exception):
    """The node is gone, or said something that cannot be used."""


class NodeStream:
    def __init__(self, node: int, context: Any) -> None:
        self.node = node
        # On a trading stream, the first message, or the StreamError that came in its place.
        self.greeting: Any = None
        self._context = context
        self._ending: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()

    @property
    def is_open(self) -> bool:
        return not self._ending.done()

    async def send(self, message: Any) -> None:
        try:
            await self._context.write(message)
        except (grpc.aio.BaseError, grpc.RpcError) as error:
            raise StreamError("its connection closed") from error

    async def receive(self) -> Any:
        try:
            message = await self._context.read()
        except DecodeError as error:
            raise StreamError("it sent a malformed message") from error
        except (grpc.aio.BaseError, grpc.RpcError) as error:
            raise StreamError("its connection closed") from error
        # A message over the size limit ends the stream in the same way.
        if message is grpc.aio.EOF:
            raise StreamError("its connection closed")
        self.heard_s = time.perf_counter()
        return message

    async def ask(self, message: Any) -> Any:
        await self.send(message)
        return await self.receive()

    def close(self, cause: str | None = None) -> None:
        """End the stream: with an error that gives the cause, or else as a success."""
        if self.is_open:
            self._ending.set_result(cause)

    async def serve(self) -> None:
        """Keep the call alive until it is closed. gRPC cancels this if the node goes first."""
        if cause := await self._ending:
            await self._context.abort(grpc.StatusCode.ABORTED, cause)
