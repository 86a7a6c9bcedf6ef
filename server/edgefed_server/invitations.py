"""The Flower messages of one round, from their sending to the nodes' updates."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from flwr.app import Message

from edgefed.node.update import Update
from edgefed_protocol.flower.rounds import cosignature_of, ticket_of, unpack_update
from edgefed_server.couriers import Courier


class Invitations:
    """Nodes trade while their message is out, and reply when the round is over."""

    def __init__(self, courier: Courier, messages: Mapping[int, Message]) -> None:
        self.replies = {
            node: asyncio.create_task(courier.ask(each)) for node, each in messages.items()
        }

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for reply in self.replies.values():
            reply.cancel()
        await asyncio.gather(*self.replies.values(), return_exceptions=True)

    def excuse_of(self, node: int) -> str | None:
        """Why the node will not come to the market, if it has already answered or hung up."""
        if not self.replies[node].done():
            return None
        reply = self.replies[node].result()
        if reply is None:
            return "its connection closed"
        return str(reply.error.reason)[:200] if reply.has_error() else "it replied without trading"

    async def updates(
        self, tickets: Mapping[str, int], spans: int, timeout_s: float
    ) -> tuple[list[Update], dict[int, str]]:
        """The updates of the nodes that hold tickets, and why any of those nodes sent none.

        The ticket in a reply says whose it is, and nothing else in it does.
        """
        updates, awaited = [], dict(tickets)
        unheard = dict.fromkeys(tickets.values(), "its reply did not come in time")
        with suppress(TimeoutError):
            for next_reply in asyncio.as_completed(self.replies.values(), timeout=timeout_s):
                reply = await next_reply
                ticket = ticket_of(reply) if reply else None
                if reply and ticket in awaited:
                    node = awaited.pop(ticket)
                    try:
                        updates.append(unpack_update(reply.content, node, spans))
                        del unheard[node]
                    except ValueError as error:
                        unheard[node] = str(error)
                if not awaited:
                    break
        return updates, unheard

    async def cosignatures(self, timeout_s: float) -> dict[int, bytes]:
        """The answers to `witness_message`s that come in time. The ledger checks them."""
        if self.replies:
            await asyncio.wait(self.replies.values(), timeout=timeout_s)
        replies = {node: task.result() for node, task in self.replies.items() if task.done()}
        return {node: cosignature_of(reply) for node, reply in replies.items() if reply}
