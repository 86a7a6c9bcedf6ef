"""The cloud's connection to the ledger. The market never waits for a slot to be committed."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import grpc
import numpy as np

from edgefed.base.errors import RunError
from edgefed.scenario.schedule import Phase
from edgefed_protocol.identity.keys import LEDGER, SIGNATURE_BYTES, Keys
from edgefed_protocol.identity.tls import open_aio_channel
from edgefed_protocol.log import records
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.wire import ledger_pb2 as wire
from edgefed_protocol.wire.ledger_pb2_grpc import LedgerStub, LiveLedgerStub

MAX_QUEUED_SLOTS = 256
MAX_QUEUED_BYTES = 4 * 2**20

# A call and a disk sync cost as much as checking a slot, so slots are gathered for this long and
# sent together.
_LINGER_S = 0.02
_RETRY_S = 0.05
_MAX_COSIGNATURE_BYTES = 256
_REFUSALS = (
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNIMPLEMENTED,
)

Balances = dict[Phase, np.ndarray]  # micro-credits, int64 [replica, node]


class Attempt(NamedTuple):
    number: int
    balances: Balances


class Settled(NamedTuple):
    """The ledger once all that was submitted is durable."""

    # By run slot, each trade's uint8 mark. Only slots with a void trade are listed, and only those
    # submitted since the previous `drain` or `open_attempt`.
    marks: dict[int, np.ndarray]
    balances: Balances
    checkpoint: bytes
    proofs: dict[int, bytes]  # by the tree size that a witness holds
    size: int  # the entries that the checkpoint covers


class _Connection:
    """Calls are repeated across a ledger's restart.

    They raise RunError if it refuses, or once it has been silent for `patience_s`.
    """

    def __init__(self, address: str, keys: Keys, patience_s: float) -> None:
        self._address, self._patience_s = address, patience_s
        self._channel = open_aio_channel(address, keys, LEDGER)

    async def close(self) -> None:
        await self._channel.close()

    async def _call(self, method: Any, request: Any) -> Any:
        deadline_s, cause = time.monotonic() + self._patience_s, "no answer"
        while (left_s := deadline_s - time.monotonic()) > 0:
            try:
                return await method(request, timeout=left_s)
            except grpc.aio.AioRpcError as error:
                if error.code() in _REFUSALS:
                    raise RunError(f"The ledger refused: {error.details()}") from None
                cause = error.details() or cause
            await asyncio.sleep(_RETRY_S)
        raise RunError(
            f"The ledger at {self._address} did not answer for {self._patience_s:g} s ({cause}). "
            "Start it again, then resume the run."
        )


class LiveLedgerClient(_Connection):
    """For a live network. Any number of tasks on one event loop may use it at once."""

    def __init__(self, address: str, keys: Keys, patience_s: float) -> None:
        super().__init__(address, keys, patience_s)
        self._stub = LiveLedgerStub(self._channel)

    async def hand_in(self, node: int, request: bytes) -> bytes:
        """Pass on a node's request, and return the ledger's answer for it."""
        answer = await self._call(self._stub.Record, wire.Relayed(node=node, hand_in=request))
        return answer.SerializeToString()


class LedgerClient(_Connection):
    """For a simulated run. Make and use it on one event loop, from one task at a time."""

    def __init__(self, address: str, keys: Keys, genesis: Genesis, patience_s: float) -> None:
        super().__init__(address, keys, patience_s)
        self._genesis, self._stub = genesis, LedgerStub(self._channel)
        self._queue: deque[wire.Batch] = deque()  # until acknowledged
        self._queued_bytes = 0
        self._marks: dict[int, np.ndarray] = {}
        self._hurry = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    async def open_attempt(self, first_slot: int) -> Attempt:
        """Reverse every slot from `first_slot` on, and expect that slot next.

        The ledger refuses to reverse a round once it holds a slot of a later one.
        """
        await self._flush()
        state = await self._call(self._stub.Status, wire.StatusRequest())
        opening = wire.Opening(attempt=state.attempt + 1, first_slot=first_slot)
        state = await self._call(self._stub.OpenAttempt, opening)
        self._marks = {}
        return Attempt(state.attempt, self._balances(state))

    async def submit(
        self,
        attempt: int,
        slot: int,
        phase: Phase,
        present: Iterable[int],
        trades: np.ndarray,
        endorsements: Mapping[int, bytes],
    ) -> None:
        """Queue the next slot, even one without trades. Waits only when the queue is full."""
        if len(self._queue) >= MAX_QUEUED_SLOTS or self._queued_bytes >= MAX_QUEUED_BYTES:
            await self._flush()
        if self._sender is not None and self._sender.done():
            await self._flush()  # raises what stopped it
        # One node must not be able to push a batch past the limit on messages.
        longest = SIGNATURE_BYTES + len(trades) * records.REJECTION.itemsize
        plausible = {node: own for node, own in endorsements.items() if 0 < len(own) <= longest}
        batch = wire.Batch(
            attempt=attempt,
            slot=slot,
            phase=phase,
            present=records.encode_present(present, self._genesis.nodes),
            trades=records.encode_trades(trades),
            endorsements=records.encode_endorsements(plausible),
        )
        self._queue.append(batch)
        self._queued_bytes += batch.ByteSize()
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_queue())

    async def drain(self, witness_sizes: Iterable[int] = ()) -> Settled:
        """Wait until every slot is durable. A size past the tree's gets an empty proof."""
        await self._flush()
        request = wire.StatusRequest(proofs_from=set(witness_sizes))
        state = await self._call(self._stub.Status, request)
        marks, self._marks = self._marks, {}
        balances = self._balances(state)
        return Settled(marks, balances, state.checkpoint, dict(state.proofs), state.size)

    async def close_books(self, witness_sizes: Iterable[int] = ()) -> Settled:
        """Make the evaluation final, so that no attempt can follow. Safe to repeat."""
        await self._flush()
        await self._call(self._stub.CloseBooks, wire.Closing())
        return await self.drain(witness_sizes)

    async def store_cosignatures(self, checkpoint: bytes, lines: Mapping[int, bytes]) -> list[int]:
        """Returns the nodes whose cosignatures were false, and so were not stored."""
        # A line longer than this is false anyway. Cutting it keeps the message small.
        cut = {node: line[:_MAX_COSIGNATURE_BYTES] for node, line in lines.items()}
        request = wire.Cosignatures(checkpoint=checkpoint, lines=cut)
        return list((await self._call(self._stub.Cosign, request)).nodes)

    async def close(self) -> None:
        """Drop what is still queued. `drain` first to keep it."""
        if self._sender is not None:
            self._sender.cancel()
            await asyncio.gather(self._sender, return_exceptions=True)
        await super().close()

    async def _flush(self) -> None:
        if self._sender is not None:
            self._hurry.set()
            await asyncio.shield(self._sender)
            self._sender = None
        self._hurry.clear()

    async def _send_queue(self) -> None:
        while self._queue:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_S):
                    await self._hurry.wait()
            answer = await self._call(self._stub.Submit, wire.Batches(batches=self._queue))
            for receipt in answer.receipts:
                batch = self._queue.popleft()
                self._queued_bytes -= batch.ByteSize()
                if receipt.marks:
                    self._marks[batch.slot] = np.frombuffer(receipt.marks, np.uint8)

    def _balances(self, state: wire.State) -> Balances:
        accounts = np.frombuffer(state.balances, ">i8").astype(np.int64)
        return self._genesis.by_phase(accounts.reshape(-1, self._genesis.nodes))
