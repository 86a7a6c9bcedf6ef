"""The two ways of reaching nodes through Flower's SuperLink."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from edgefed_protocol.keys import node_index
from edgefed_server.grid import RoundGrid
from edgefed_server.service import Lobby

T = TypeVar("T")

logger = logging.getLogger(__name__)

POLL_S = 0.5

# Flower's grid blocks, also for as long as the SuperLink is down.
_CALLER = ThreadPoolExecutor(max_workers=1)


async def _call(function: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_CALLER, function)


class StockGrid(RoundGrid):
    """Stock rounds: every message goes through Flower, which starts a ClientApp process for it.

    Ids are node indices, as in resident rounds. Flower's own are random.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, superlink: Grid) -> None:
        super().__init__(loop)
        self._superlink = superlink
        self._online: dict[int, int] = {}  # Flower's id of each node

    def get_node_ids(self) -> list[int]:
        return sorted(self._online)

    async def wait_for_nodes(self, count: int, timeout_s: float) -> None:
        deadline_s = self._loop.time() + timeout_s
        while True:
            self._online = {
                index: node.node_id
                for node in await _call(self._superlink.get_nodes)
                if (index := node_index(node.name)) is not None
            }
            if len(self._online) >= count or self._loop.time() > deadline_s:
                return
            await asyncio.sleep(POLL_S)

    async def _ask(self, message: Message) -> Message | None:
        message.metadata.dst_node_id = self._online[message.metadata.dst_node_id]
        sent = await _call(lambda: list(self._superlink.push_messages([message])))
        while sent:
            await asyncio.sleep(POLL_S)
            for reply in await _call(lambda: list(self._superlink.pull_messages(sent))):
                return reply
        return None


async def summon_nodes(superlink: Grid, attending: Lobby, nodes: int) -> None:
    """Resident rounds: send an absent node one query. Its handler attends, and stays.

    A SuperNode takes no message while its handler lives, and is restarted when the handler ends.
    So one query for each life of a SuperNode is enough, and one too many starts no second handler.
    """
    summoned: set[tuple[int, str]] = set()

    def summon(present: set[int]) -> None:
        for node in superlink.get_nodes():
            life = node.node_id, node.last_activated_at
            if node_index(node.name) not in present and life not in summoned:
                superlink.push_messages([Message(RecordDict(), node.node_id, MessageType.QUERY)])
                summoned.add(life)

    while True:
        if len(attending.links) < nodes:
            try:
                await _call(partial(summon, set(attending.links)))
            # Flower's errors share no base class, and the next try may well succeed.
            except Exception as error:
                logger.warning("Could not summon the absent nodes: %r", error)
        await asyncio.sleep(POLL_S)
