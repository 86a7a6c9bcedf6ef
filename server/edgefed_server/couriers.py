"""How the Flower message that opens a round reaches a node, and its reply the cloud."""

import asyncio
from typing import Protocol

from flwr.app import Message

from edgefed_protocol.flower.messages import decode_message, encode_message
from edgefed_protocol.wire.cloud_pb2 import FlowerMessage
from edgefed_server.node_stream import StreamError
from edgefed_server.service import Lobby


class Courier(Protocol):
    async def wait_for_nodes(self, nodes: set[int], count: int, timeout_s: float) -> set[int]:
        """Those of the nodes that can be reached, once `count` can or the time is up."""

    async def ask(self, message: Message) -> Message | None:
        """The node's reply, or None if there will be none. Messages are addressed by node index."""


class ResidentCourier:
    """Uses the streams that nodes keep open."""

    def __init__(self, lobby: Lobby) -> None:
        self._lobby = lobby

    async def wait_for_nodes(self, nodes: set[int], count: int, timeout_s: float) -> set[int]:
        lobby = self._lobby
        await lobby.wait_until(lambda: len(nodes & lobby.streams.keys()) >= count, timeout_s)
        return nodes & lobby.streams.keys()

    async def ask(self, message: Message) -> Message | None:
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
