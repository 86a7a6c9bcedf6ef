"""The nodes that are trading in a round, held in lock step."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from edgefed.errors import RunError
from edgefed_protocol.wire.cloud_pb2 import FromNode, ToNode
from edgefed_server.link import Link, LinkError

T = TypeVar("T")


class RoundAbandoned(RunError):
    """The round cannot count. It is played again if enough nodes come back."""


class Floor:
    """Whoever misses a deadline or breaks the protocol is left out for the rest of the round."""

    def __init__(
        self,
        links: dict[int, Link],
        deadline_s: float,
        quorum: int,
        on_leaving: Callable[[int, str], None],
    ) -> None:
        self.links = links
        self._deadline_s, self._quorum, self._on_leaving = deadline_s, quorum, on_leaving
        self._heard_s: dict[int, float] = {}

    async def exchange(self, answers: Mapping[int, ToNode]) -> dict[int, FromNode]:
        """Send each node its answer, if it has one, and wait for the next message of all."""
        return await self._with_each(lambda link: self._turn(link, answers.get(link.node)))

    async def dismiss(self, answers: Mapping[int, ToNode]) -> None:
        """Send each node its last answer, and end its stream."""
        await self._with_each(lambda link: link.send(self._stamped(link, answers[link.node])))
        for link in self.links.values():
            link.close()

    def leave_out(self, node: int, cause: str) -> None:
        self.links.pop(node).close(f"left out: {cause}")
        self._on_leaving(node, cause)

    def require_quorum(self) -> None:
        if len(self.links) < self._quorum:
            raise RoundAbandoned(f"{len(self.links)} nodes are left, and {self._quorum} are needed")

    async def _with_each(self, step: Callable[[Link], Coroutine[Any, Any, T]]) -> dict[int, T]:
        steps = {node: asyncio.create_task(step(link)) for node, link in self.links.items()}
        if steps:
            await asyncio.wait(steps.values(), timeout=self._deadline_s)
        results = {}
        for node, task in steps.items():
            if not task.done():
                task.cancel()
                self.leave_out(node, f"it missed the deadline of {self._deadline_s:g} s")
            elif isinstance(error := task.exception(), LinkError):
                self.leave_out(node, str(error))
            else:
                results[node] = task.result()
        return results

    async def _turn(self, link: Link, answer: ToNode | None) -> FromNode:
        if answer is not None:
            await link.send(self._stamped(link, answer))
        message = await link.receive()
        self._heard_s[link.node] = time.perf_counter()
        return message

    def _stamped(self, link: Link, answer: ToNode) -> ToNode:
        answer.held_s = time.perf_counter() - self._heard_s[link.node]
        return answer
