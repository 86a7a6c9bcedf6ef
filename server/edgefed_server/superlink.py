"""The two ways of reaching nodes through Flower's SuperLink."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from edgefed_server.grid import RoundGrid
from edgefed_server.service import Lobby

T = TypeVar("T")

POLL_S = 0.5

# Flower's grid blocks, and is not made for two threads at once.
_CALLER = ThreadPoolExecutor(max_workers=1)


async def _call(function: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_CALLER, function)


class StockGrid(RoundGrid):
    """Stock rounds: every message goes through Flower, which starts a ClientApp process for it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, superlink: Grid) -> None:
        super().__init__(loop)
        self._superlink = superlink

    def get_node_ids(self) -> list[int]:
        return _CALLER.submit(lambda: list(self._superlink.get_node_ids())).result()

    async def wait_for_nodes(self, count: int, timeout_s: float) -> None:
        deadline_s = self._loop.time() + timeout_s
        while len(self.get_node_ids()) < count and self._loop.time() < deadline_s:
            await asyncio.sleep(POLL_S)

    async def _ask(self, message: Message) -> Message | None:
        sent = await _call(lambda: list(self._superlink.push_messages([message])))
        while sent:
            await asyncio.sleep(POLL_S)
            for reply in await _call(lambda: list(self._superlink.pull_messages(sent))):
                return reply
        return None


async def summon_nodes(superlink: Grid, attending: Lobby) -> None:
    """Resident rounds: keep one query out to each SuperNode. Its handler attends, and stays."""
    queries: dict[int, str] = {}

    def renew() -> None:
        if queries:
            for reply in superlink.pull_messages(list(queries.values())):
                answered = reply.metadata.reply_to_message_id
                for node_id in [key for key, sent in queries.items() if sent == answered]:
                    del queries[node_id]
        for node_id in set(superlink.get_node_ids()) - queries.keys():
            for sent in superlink.push_messages(
                [Message(RecordDict(), node_id, MessageType.QUERY)]
            ):
                queries[node_id] = sent

    while True:
        await _call(renew)
        await asyncio.sleep(POLL_S)
