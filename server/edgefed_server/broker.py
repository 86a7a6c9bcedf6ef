"""The broker: clears each slot of a round for the nodes present, and has the ledger record it."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from edgefed.market.clearing import Clearing
from edgefed.market.exchange import Exchange
from edgefed.market.standing import REVIEW_EVERY_SLOTS
from edgefed.market.takings import Takings
from edgefed.runs.folder import RunFolder
from edgefed.scenario.schedule import Round
from edgefed.world import World
from edgefed_protocol.ledger_client import LedgerClient, Settled
from edgefed_protocol.rows import decode_order, encode_fill, require_one_message
from edgefed_protocol.wire.cloud_pb2 import FromNode, ToNode
from edgefed_server.admission import admit
from edgefed_server.barrier import Barrier
from edgefed_server.invitations import Invitations
from edgefed_server.service import Lobby


class Broker:
    def __init__(self, world: World, lobby: Lobby, ledger: LedgerClient, run: RunFolder) -> None:
        self._world, self._lobby, self._ledger, self._run = world, lobby, ledger, run
        self.left_out: dict[int, str] = {}  # of the latest round, finished or not, with the causes
        self.witnessed_size = 0  # of the ledger's checkpoint that the nodes last cosigned

    async def open_attempt(self, round_: Round, saved: Mapping[str, Any]) -> None:
        """Have the ledger reverse whatever it holds from this round on. `saved` is a `state`."""
        first_slot = round_.slots_before_phase + round_.slots.start
        self.attempt, balances = await self._ledger.open_attempt(first_slot)
        if self.attempt > 1:
            self._run.add_event("resumed", round=round_.number, attempt=self.attempt)
        self._exchange = Exchange(self._world, round_.replicas)
        self._exchange.load_state({**saved, "balances": balances[round_.phase]})

    def state(self) -> dict[str, Any]:
        return self._exchange.state()

    async def trade(
        self, round_: Round, invitations: Invitations, quorum: int
    ) -> tuple[dict[str, int], Takings]:
        """Play the round with as many of the invited nodes as arrive in time.

        Returns, once its trades are durable, the ticket of each node that stayed to the end.
        """
        runtime = self._world.scenario.runtime
        self._round, self._slot, self.left_out = round_, round_.slots.start, {}
        if round_.slots.start == 0:  # each phase has a market of its own
            self._exchange = Exchange(self._world, round_.replicas)
        self._exchange.begin(round_)
        self._unrecorded: list[tuple[int, Clearing, set[int]]] = []
        try:
            streams, absent = await admit(
                self._lobby, invitations, self.attempt, round_.number, runtime.message_deadline_s
            )
            for node, cause in absent.items():
                self.note_left_out(node, cause)
            barrier = Barrier(streams, runtime.slot_deadline_s, quorum, self.note_left_out)
            await self._play_slots(barrier)
            await self._witness(barrier)
            return await self._hand_out_tickets(barrier), self._exchange.finish()
        finally:
            self._lobby.close("the round is over")

    def note_left_out(self, node: int, cause: str) -> None:
        self.left_out[node] = cause
        where = {"round": self._round.number, "slot": self._slot, "node": node}
        self._run.add_event("node left out", **where, cause=cause)

    async def _play_slots(self, barrier: Barrier) -> None:
        round_, pace_s = self._round, self._world.scenario.runtime.pace_s
        heard = {node: stream.greeting for node, stream in barrier.streams.items()}
        started_s = time.monotonic()
        for played, slot in enumerate(round_.slots):
            self._slot = slot
            if played == len(round_.slots) // 2:
                await self._pause_while_held()
            if pace_s:
                due_s = started_s + pace_s * (played + 1) / len(round_.slots)
                await asyncio.sleep(due_s - time.monotonic())
            if slot % REVIEW_EVERY_SLOTS == 0 and self._unrecorded:
                await self._record()

            orders = self._read_orders(barrier, heard)
            barrier.require_quorum()
            clearing, fills = self._exchange.clear(slot, orders)
            require_one_message(clearing.trades.nbytes)
            # A node's answer to its fill holds its signature on this slot, and its next order.
            heard = await barrier.exchange({node: encode_fill(fills[node]) for node in orders})
            await self._ledger.submit(
                self.attempt,
                round_.slots_before_phase + slot,
                round_.phase,
                orders.keys(),
                clearing.trades,
                {node: message.endorsement for node, message in heard.items()},
            )
            # To hang up in the last slot costs a node no trading, so it does not excuse silence.
            crashed = orders.keys() - heard.keys() if slot != round_.slots[-1] else set()
            self._unrecorded.append((slot, clearing, crashed))

    def _read_orders(self, barrier: Barrier, heard: dict[int, FromNode]) -> dict[int, np.ndarray]:
        orders, kinds = {}, self._world.catalogue.kinds
        for node in list(barrier.streams):
            try:
                orders[node] = decode_order(heard[node].order, self._round.replicas, kinds)
            except ValueError:
                barrier.leave_out(node, "it sent a malformed order")
        return orders

    async def _record(self, witnessed_sizes: Iterable[int] = ()) -> Settled:
        """Wait for the ledger, and enter the slots so far with the marks that it gave them."""
        settled = await self._ledger.drain(witnessed_sizes)
        for slot, clearing, crashed in self._unrecorded:
            marks = settled.marks.get(self._round.slots_before_phase + slot)
            self._exchange.record(slot, clearing, marks, crashed)
        self._unrecorded.clear()
        return settled

    async def _witness(self, barrier: Barrier) -> None:
        """Have the nodes cosign the checkpoint that holds the whole round."""
        sizes = {n: stream.greeting.hello.witnessed_size for n, stream in barrier.streams.items()}
        settled = await self._record(sizes.values())
        self.witnessed_size = settled.size
        heard = await barrier.exchange(
            {
                node: ToNode(checkpoint=settled.checkpoint, consistency_proof=settled.proofs[size])
                for node, size in sizes.items()
            }
        )
        lines = {node: message.cosignature for node, message in heard.items()}
        for node in await self._ledger.store_cosignatures(settled.checkpoint, lines):
            barrier.leave_out(node, "its cosignature was false")

    async def _hand_out_tickets(self, barrier: Barrier) -> dict[str, int]:
        tickets = {secrets.token_hex(16): node for node in barrier.streams}
        await barrier.dismiss({node: ToNode(ticket=ticket) for ticket, node in tickets.items()})
        barrier.require_quorum()
        return {ticket: node for ticket, node in tickets.items() if node in barrier.streams}

    async def _pause_while_held(self) -> None:
        """Let a fault be put in place in mid-round, though not for ever."""
        if self._is_held():
            self._run.add_event("held", round=self._round.number, slot=self._slot)
            wait_s = self._world.scenario.runtime.wait_s
            await self._lobby.wait_until(lambda: not self._is_held(), wait_s)

    def _is_held(self) -> bool:
        try:
            return int(self._run.hold.read_text()) == self._round.number
        except (FileNotFoundError, ValueError):
            return False
