"""Carrying a node's statements to its sellers for signing, and to the cloud for the ledger."""

import asyncio
import time
from contextlib import suppress

from yarl import URL

from edgefed.runs.folder import RunFolder
from edgefed_node.live.directory import Directory
from edgefed_node.live.links import LinkError, Links
from edgefed_node.payments import MAX_MESSAGE_BYTES, Payments, Refused
from edgefed_protocol.identity.keys import CLOUD
from edgefed_protocol.live.http_client import Peer
from edgefed_protocol.live.messages import HAND_IN_PATH, STATEMENT_PATH
from edgefed_protocol.log.records import LedgerError

_HAND_IN_EVERY_S = 1.0
_CALL_S = 5.0


class Courier:
    """No step is retried here, since `Payments` asks for it again until it has succeeded."""

    def __init__(
        self,
        node: int,
        payments: Payments,
        links: Links,
        directory: Directory,
        cloud_url: URL,
        run: RunFolder,
    ) -> None:
        self._node, self._payments, self._links = node, payments, links
        self._directory, self._run = directory, run
        self._cloud = Peer(str(cloud_url.host), int(cloud_url.port or 0), CLOUD)
        self._hand_in_every_s = _HAND_IN_EVERY_S
        self._last_fault = ""

    async def sign_statements(self, slot_s: float) -> None:
        # Each seller has a task of its own, so that one that is gone holds up no other.
        signing: dict[int, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                busy = {seller for seller, task in signing.items() if not task.done()}
                for seller, statement in (await self._payments.statements()).items():
                    if seller not in busy and seller in self._directory.neighbours:
                        signing[seller] = group.create_task(self._sign(seller, statement))
                await asyncio.sleep(slot_s)

    async def hand_in_statements(self) -> None:
        while True:
            request = await self._payments.hand_in()
            try:
                async with asyncio.timeout(_CALL_S):
                    reply = await self._links.post(
                        self._cloud, HAND_IN_PATH, request, MAX_MESSAGE_BYTES
                    )
                await self._payments.confirm(reply)
            except (LinkError, TimeoutError):
                pass
            except LedgerError as error:
                if self._last_fault != str(error):
                    self._last_fault = str(error)
                    self._run.add_event("ledger not believed", node=self._node, cause=str(error))
            await asyncio.sleep(self._hand_in_every_s)

    async def finish(self, patience_s: float) -> None:
        """Hurry the loops above until all is recorded. What is left waits on disk for a restart."""
        self._hand_in_every_s = 0.1
        deadline_s = time.monotonic() + patience_s
        while not await self._payments.is_settled():
            if time.monotonic() > deadline_s:
                cause = "some deliveries are not in the ledger; signed ones follow at a restart"
                self._run.add_event("stopped unsettled", node=self._node, cause=cause)
                return
            await asyncio.sleep(0.05)

    async def _sign(self, seller: int, statement: bytes) -> None:
        neighbour = self._directory.neighbours[seller]
        with suppress(LinkError, TimeoutError, Refused):
            async with asyncio.timeout(_CALL_S + neighbour.round_trip_s):
                reply = await self._links.ask(
                    neighbour, STATEMENT_PATH, statement, MAX_MESSAGE_BYTES
                )
            await self._payments.accept(seller, reply)
