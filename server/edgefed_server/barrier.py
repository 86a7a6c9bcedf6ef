"""The nodes that are trading in a round, held in lock step."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar

from edgefed.base.errors import RunError
from edgefed_protocol.wire.cloud_pb2 import FromNode, ToNode
from edgefed_server.node_stream import NodeStream, StreamError

T = TypeVar("T")


class RoundAbandoned(RunError):
    """The round cannot count. It is played again if enough nodes come back."""


class Barrier:
    """Whoever misses a deadline or breaks the protocol is left out for the rest of the round."""

    def __init__(
        self,
        streams: dict[int, NodeStream],
        deadline_s: float,
        quorum: int,
        on_leaving: Callable[[int, str], None],
    ) -> None:
        self.streams = streams
        self._deadline_s, self._quorum, self._on_leaving = deadline_s, quorum, on_leaving

    async def exchange(self, answers: Mapping[int, ToNode]) -> dict[int, FromNode]:
        """Send each node its answer, if it has one, and wait for the next message of all."""
        return await self._with_each(lambda stream: self._turn(stream, answers.get(stream.node)))

    async def dismiss(self, answers: Mapping[int, ToNode]) -> None:
        """Send each node its last answer, and end its stream."""
        await self._with_each(
            lambda stream: stream.send(self._stamped(stream, answers[stream.node]))
        )
        for stream in self.streams.values():
            stream.close()

    def leave_out(self, node: int, cause: str) -> None:
        self.streams.pop(node).close(f"left out: {cause}")
        self._on_leaving(node, cause)

    def require_quorum(self) -> None:
        if len(self.streams) < self._quorum:
            raise RoundAbandoned(
                f"{len(self.streams)} nodes are left, and {self._quorum} are needed"
            )

    async def _with_each(
        self, step: Callable[[NodeStream], Coroutine[Any, Any, T]]
    ) -> dict[int, T]:
        steps = {node: asyncio.create_task(step(stream)) for node, stream in self.streams.items()}
        if steps:
            await asyncio.wait(steps.values(), timeout=self._deadline_s)
        results = {}
        for node, task in steps.items():
            if not task.done():
                task.cancel()
                self.leave_out(node, f"it missed the deadline of {self._deadline_s:g} s")
            elif isinstance(error := task.exception(), StreamError):
                self.leave_out(node, str(error))
            else:
                results[node] = task.result()
        return results

    async def _turn(self, stream: NodeStream, answer: ToNode | None) -> FromNode:
        if answer is not None:
            await stream.send(self._stamped(stream, answer))
        return await stream.receive()

    def _stamped(self, stream: NodeStream, answer: ToNode) -> ToNode:
        answer.held_s = time.perf_counter() - stream.heard_s
        return answer
