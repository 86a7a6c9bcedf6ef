"""The two ways of reaching nodes through Flower's SuperLink."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from flwr.app import Message, MessageType, RecordDict
from flwr.serverapp import Grid

from edgefed.base.errors import RunError
from edgefed_protocol.flower.compat import ErrorCode
from edgefed_protocol.identity.keys import node_index, node_name
from edgefed_server.service import Lobby

T = TypeVar("T")

logger = logging.getLogger(__name__)

POLL_S = 0.5

# Flower's grid blocks, also for as long as the SuperLink is down.
_CALLER = ThreadPoolExecutor(max_workers=1)


async def _call(function: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_CALLER, function)


class StockCourier:
    """Stock rounds: every message goes through Flower, which starts a ClientApp process for it."""

    def __init__(self, superlink: Grid) -> None:
        self._superlink = superlink
        self._online: dict[int, int] = {}  # Flower's random id of each node

    async def wait_for_nodes(self, nodes: set[int], count: int, timeout_s: float) -> set[int]:
        deadline_s = time.monotonic() + timeout_s
        while True:
            self._online = {
                index: node.node_id
                for node in await _call(self._superlink.get_nodes)
                if (index := node_index(node.name)) is not None and index in nodes
            }
            if len(self._online) >= count or time.monotonic() > deadline_s:
                return set(self._online)
            await asyncio.sleep(POLL_S)

    async def ask(self, message: Message) -> Message | None:
        node = message.metadata.dst_node_id
        message.metadata.dst_node_id = self._online[node]
        sent = await _call(lambda: list(self._superlink.push_messages([message])))
        while sent:
            await asyncio.sleep(POLL_S)
            for reply in await _call(lambda: list(self._superlink.pull_messages(sent))):
                if reply.has_error() and reply.error.code == ErrorCode.CLIENT_APP_RAISED_EXCEPTION:
                    raise RunError(f"{node_name(node)} failed: {_cause(str(reply.error.reason))}")
                return reply
        return None


def _cause(reason: str) -> str:
    """The exception's own words, from Flower's ``<class 'Error'>:<'words'>``."""
    return reason.partition(">:<'")[2].removesuffix("'>") or reason


async def summon_nodes(superlink: Grid, attending: Lobby, nodes: int) -> None:
    """Resident rounds: send an absent node one query. Its handler attends, and stays.

    A SuperNode takes no message while its handler lives, and is restarted when the handler ends.
    So one query for each life of a SuperNode is enough, and one too many starts no second handler.
    """
    summoned: set[tuple[int, str]] = set()  # Flower's node ids, with their times of activation

    def summon(present: set[int]) -> None:
        for node in superlink.get_nodes():
            life = node.node_id, node.last_activated_at
            if node_index(node.name) not in present and life not in summoned:
                superlink.push_messages([Message(RecordDict(), node.node_id, MessageType.QUERY)])
                summoned.add(life)

    while True:
        if len(attending.streams) < nodes:
            try:
                await _call(partial(summon, set(attending.streams)))
            # Flower's errors share no base class, and the next try may well succeed.
            except Exception as error:
                logger.warning("Could not summon the absent nodes: %r", error)
        await asyncio.sleep(POLL_S)
