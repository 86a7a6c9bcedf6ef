"""The Flower messages of one round, from their sending to the nodes' updates."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from flwr.app import Message

from edgefed.node.update import Update
from edgefed_protocol.flower.rounds import ticket_of, unpack_update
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

    async def updates(
        self, tickets: Mapping[str, int], timeout_s: float
    ) -> tuple[list[Update], dict[int, str]]:
        """The updates of the nodes that hold tickets, and why any of those nodes sent none.

        The ticket in a reply says whose it is, and nothing else in it does.
        """
        updates, awaited = [], dict(tickets)
        unheard = dict.fromkeys(tickets.values(), "its reply did not come in time")
        with suppress(TimeoutError):
            for next_reply in asyncio.as_completed(self.replies.values(), timeout=timeout_s):
                reply = await next_reply
                ticket = ticket_of(reply.content) if reply and reply.has_content() else None
                if reply and ticket in awaited:
                    node = awaited.pop(ticket)
                    try:
                        updates.append(unpack_update(reply.content, node))
                        del unheard[node]
                    except ValueError as error:
                        unheard[node] = str(error)
                if not awaited:
                    break
        return updates, unheard
