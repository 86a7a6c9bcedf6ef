"""Flower grids that keep the market open while a round's messages are out."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any, NoReturn

from flwr.app import Message
from flwr.serverapp import Grid

from edgefed_protocol.flower.messages import decode_message, encode_message
from edgefed_protocol.flower.rounds import ticket_of
from edgefed_protocol.wire.cloud_pb2 import FlowerMessage
from edgefed_server.node_stream import StreamError
from edgefed_server.service import Lobby

# Given a count of the nodes that have yet to reply, it returns the tickets worth waiting for.
Trading = Callable[[Callable[[], int]], Awaitable[Collection[str]]]


class RoundGrid(Grid):
    """Flower's strategies are blocking code, so the event loop runs inside `send_and_receive`."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.meanwhile: Trading | None = None

    @abstractmethod
    async def wait_for_nodes(self, count: int, timeout_s: float) -> None: ...

    @abstractmethod
    async def _ask(self, message: Message) -> Message | None:
        """The node's reply, or None if there will be none."""

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        """The timeout counts from the market's close, as a round may take any time."""
        messages = list(messages)
        return self._loop.run_until_complete(self._exchange(messages, timeout)) if messages else []

    async def _exchange(self, messages: list[Message], timeout_s: float | None) -> list[Message]:
        asks = [asyncio.create_task(self._ask(message)) for message in messages]
        replies: list[Message] = []
        try:
            awaited = None
            if self.meanwhile:
                awaited = set(await self.meanwhile(lambda: sum(not ask.done() for ask in asks)))
            for next_reply in asyncio.as_completed(asks, timeout=timeout_s):
                reply = await next_reply
                if reply is None or not reply.has_content():
                    continue
                replies.append(reply)
                if awaited is not None:
                    awaited.discard(ticket_of(reply.content))
                    if not awaited:
                        break
        except TimeoutError:
            pass
        finally:
            for ask in asks:
                ask.cancel()
            await asyncio.gather(*asks, return_exceptions=True)
        return replies

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("This grid offers get_node_ids and send_and_receive only.")

    set_run = create_message = push_messages = pull_messages = _unused
    run = property(_unused)


class ResidentGrid(RoundGrid):
    """Carries Flower's messages on the streams that nodes keep open. Ids are node indices."""

    def __init__(self, loop: asyncio.AbstractEventLoop, lobby: Lobby) -> None:
        super().__init__(loop)
        self._lobby = lobby

    def get_node_ids(self) -> list[int]:
        return sorted(self._lobby.streams)

    async def wait_for_nodes(self, count: int, timeout_s: float) -> None:
        await self._lobby.wait_until(lambda: len(self._lobby.streams) >= count, timeout_s)

    async def _ask(self, message: Message) -> Message | None:
        stream = self._lobby.streams.get(message.metadata.dst_node_id)
        if stream is None:
            return None
        try:
            reply = await stream.ask(FlowerMessage(message=encode_message(message)))
            return decode_message(reply.message)
        except (StreamError, ValueError) as error:
            stream.close(str(error))
            return None
        except asyncio.CancelledError:
            # Its reply could still come, and would be taken for the next round's.
            stream.close("the round went on without this node")
            raise
