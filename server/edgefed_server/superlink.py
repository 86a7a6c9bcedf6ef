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
LOADING_S = 60.0  # after this, a node that was summoned in vain holds up no other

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
    summoned_s: dict[tuple[int, str], float] = {}  # by Flower's node id and time of activation
    # Flower discards an app that takes 30 s to load, as all would if one host loaded them at once.
    at_once = max(3, nodes // 10)

    def summon(present: set[int]) -> None:
        absent = [
            (node.node_id, node.last_activated_at)
            for node in superlink.get_nodes()
            if node_index(node.name) not in present
        ]
        now_s = time.monotonic()
        loading = sum(now_s - summoned_s[life] < LOADING_S for life in absent if life in summoned_s)
        unsummoned = [life for life in absent if life not in summoned_s]
        for life in unsummoned[: max(at_once - loading, 0)]:
            superlink.push_messages([Message(RecordDict(), life[0], MessageType.QUERY)])
            summoned_s[life] = now_s

    while True:
        if len(attending.streams) < nodes:
            try:
                await _call(partial(summon, set(attending.streams)))
            # Flower's errors share no base class, and the next try may well succeed.
            except Exception as error:
                logger.warning("Could not summon the absent nodes: %r", error)
        await asyncio.sleep(POLL_S)
