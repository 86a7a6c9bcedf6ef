"""The ledger's gRPC process. Calls run one at a time on its event loop, so there is one writer."""

import asyncio
import contextlib
import logging
import signal
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from edgefed.base.errors import EdgefedError
from edgefed.contracts import Contract
from edgefed_ledger.deliveries.ledger import LiveLedger
from edgefed_ledger.trades.entries import Batch
from edgefed_ledger.trades.ledger import Ledger
from edgefed_protocol.identity.keys import CLOUD, Keys, load_keys
from edgefed_protocol.identity.tls import SERVER_OPTIONS, listen, peer_name
from edgefed_protocol.log.genesis import Genesis, LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.wire import ledger_pb2 as wire
from edgefed_protocol.wire import ledger_pb2_grpc

_GRACE_S = 1.0
_log = logging.getLogger(__name__)


def serve(
    keys_folder: Path,
    genesis: Genesis | LiveGenesis,
    database_path: Path,
    address: str,
    contract: Contract,
    on_ready: Callable[[int], object] | None = None,
) -> None:
    """Serve from the main thread until SIGTERM or SIGINT. `on_ready` is told the port."""
    keys = load_keys(keys_folder)
    ledger = (
        LiveLedger(database_path, genesis, keys, contract)
        if isinstance(genesis, LiveGenesis)
        else Ledger(database_path, genesis, keys, contract)
    )
    with contextlib.closing(ledger):
        asyncio.run(_serve(ledger, keys, address, on_ready))


async def _serve(
    ledger: Ledger | LiveLedger, keys: Keys, address: str, on_ready: Callable[[int], object] | None
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    server = grpc.aio.server(options=SERVER_OPTIONS)
    if isinstance(ledger, LiveLedger):
        ledger_pb2_grpc.add_LiveLedgerServicer_to_server(_LiveServicer(ledger), server)
    else:
        ledger_pb2_grpc.add_LedgerServicer_to_server(_Servicer(ledger), server)
    port = listen(server, address, keys)
    await server.start()
    _log.info("Listening on port %d with %d entries", port, ledger.chain.size)
    if on_ready:
        on_ready(port)
    await stop.wait()
    await server.stop(_GRACE_S)


class _Servicer(ledger_pb2_grpc.LedgerServicer):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def Status(self, request: wire.StatusRequest, context: Any) -> wire.State:
        async with _guarded(context):
            proofs = {size: self._ledger.consistency_proof(size) for size in request.proofs_from}
            return self._state(proofs)

    async def OpenAttempt(self, request: wire.Opening, context: Any) -> wire.State:
        async with _guarded(context):
            self._ledger.open_attempt(request.attempt, request.first_slot)
            _log.info("Attempt %d starts at slot %d", request.attempt, request.first_slot)
            return self._state({})

    async def Submit(self, request: wire.Batches, context: Any) -> wire.Receipts:
        async with _guarded(context):
            answers = self._ledger.commit(
                Batch._make(getattr(batch, name) for name in Batch._fields)
                for batch in request.batches
            )
            return wire.Receipts(receipts=[wire.Receipt(**each._asdict()) for each in answers])

    async def CloseBooks(self, request: wire.Closing, context: Any) -> wire.State:
        async with _guarded(context):
            self._ledger.close_books()
            return self._state({})

    async def Cosign(self, request: wire.Cosignatures, context: Any) -> wire.Ignored:
        async with _guarded(context):
            false = self._ledger.add_cosignatures(request.checkpoint, request.lines)
            return wire.Ignored(nodes=false)

    def _state(self, proofs: dict[int, bytes]) -> wire.State:
        books = self._ledger.books
        return wire.State(
            attempt=books.attempt,
            next_slot=books.next_slot,
            balances=books.accounts[0].astype(">i8").tobytes(),
            checkpoint=self._ledger.checkpoint,
            size=self._ledger.chain.size,
            proofs=proofs,
        )


class _LiveServicer(ledger_pb2_grpc.LiveLedgerServicer):
    def __init__(self, ledger: LiveLedger) -> None:
        self._ledger = ledger

    async def Record(self, request: wire.Relayed, context: Any) -> wire.Recorded:
        async with _guarded(context):
            try:
                hand_in = wire.HandIn.FromString(request.hand_in)
            except DecodeError:
                raise LedgerError(f"Node {request.node}'s hand-in is malformed.") from None
            return self._ledger.hand_in(request.node, hand_in)


@contextlib.asynccontextmanager
async def _guarded(context: Any) -> AsyncIterator[None]:
    """Admit only the cloud, and tell it why a call failed."""
    if (peer := peer_name(context)) != CLOUD:
        await context.abort(
            grpc.StatusCode.PERMISSION_DENIED, f"Only the cloud may call the ledger, not {peer}."
        )
    try:
        yield
    except EdgefedError as error:
        _log.error("%s", error)
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
    except Exception as error:
        # A user's contract may raise anything, and repeating the call would not help.
        _log.exception("A call failed")
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"It failed with {error!r}.")
