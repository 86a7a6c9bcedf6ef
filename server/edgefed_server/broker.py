"""The broker: clears each slot of a round for the nodes present, and has the ledger record it."""

import asyncio
import secrets
import time
from collections.abc import Collection

import numpy as np

from edgefed.market.exchange import Exchange
from edgefed.runs.folder import RunFolder
from edgefed.scenario.schedule import Phase, Round
from edgefed.world import World
from edgefed_protocol.identity.member import VERSION
from edgefed_protocol.ledger_client import LedgerClient
from edgefed_protocol.rows import decode_order, encode_fill, require_one_message
from edgefed_protocol.wire.cloud_pb2 import FromNode, Hello, ToNode
from edgefed_server.barrier import Barrier
from edgefed_server.invitations import Invitations
from edgefed_server.service import Lobby


class Broker:
    def __init__(self, world: World, lobby: Lobby, ledger: LedgerClient, run: RunFolder) -> None:
        self._world, self._lobby, self._ledger, self._run = world, lobby, ledger, run
        self._exchanges: dict[Phase, Exchange] = {}
        self.last_present: Collection[int] = ()  # at the end of the latest round, finished or not

    async def open_attempt(self, round_: Round) -> None:
        """Have the ledger reverse whatever it holds from this round on."""
        self.attempt, self._balances = await self._ledger.open_attempt(
            round_.slots_before_phase + round_.slots.start
        )
        if self.attempt > 1:
            self._run.add_event("resumed", round=round_.number, attempt=self.attempt)

    async def trade(self, round_: Round, invitations: Invitations) -> dict[str, int]:
        """Play the round with as many of the invited nodes as arrive in time.

        Returns, once its trades are durable, the ticket of each node that stayed to the end.
        """
        scenario, lobby = self._world.scenario, self._lobby
        self._round, self._slot = round_, round_.slots.start
        replies = invitations.replies.values()
        await lobby.wait_until(
            lambda: len(lobby.streams) >= sum(not reply.done() for reply in replies),
            scenario.runtime.message_deadline_s,
        )
        barrier = Barrier(
            lobby.streams, scenario.runtime.slot_deadline_s, scenario.quorum, self._note
        )
        self.last_present = barrier.streams
        try:
            heard = await barrier.exchange({})
            hellos = self._check_hellos(barrier, heard)
            await self._play_slots(barrier, heard)
            await self._settle(barrier, hellos)
            return await self._hand_out_tickets(barrier)
        finally:
            lobby.close("the round is over")

    def _check_hellos(self, barrier: Barrier, heard: dict[int, FromNode]) -> dict[int, Hello]:
        for node, message in heard.items():
            hello = message.hello
            if hello.version != VERSION:
                barrier.leave_out(node, f"it runs edgefed {hello.version[:20]!r}, not {VERSION}")
            elif (hello.attempt, hello.round) != (self.attempt, self._round.number):
                barrier.leave_out(node, "it came for an earlier round")
        return {node: heard[node].hello for node in barrier.streams}

    async def _play_slots(self, barrier: Barrier, heard: dict[int, FromNode]) -> None:
        round_, pace_s = self._round, self._world.scenario.runtime.pace_s
        if round_.phase not in self._exchanges:
            self._exchanges = {round_.phase: Exchange(self._world, round_.replicas)}
        exchange = self._exchanges[round_.phase]
        # The ledger's balances, in which void trades were never paid.
        exchange.market.balances = self._balances[round_.phase]
        started_s = time.monotonic()
        for played, slot in enumerate(round_.slots):
            self._slot = slot
            if played == len(round_.slots) // 2:
                await self._pause_while_held()
            if pace_s:
                due_s = started_s + pace_s * (played + 1) / len(round_.slots)
                await asyncio.sleep(due_s - time.monotonic())

            orders = self._read_orders(barrier, heard)
            barrier.require_quorum()
            clearing, fills = exchange.clear(slot, orders)
            require_one_message(clearing.trades.nbytes)
            heard = await barrier.exchange({node: encode_fill(fills[node]) for node in orders})
            await self._ledger.submit(
                self.attempt,
                round_.slots_before_phase + slot,
                round_.phase,
                orders.keys(),
                clearing.trades,
                {node: message.endorsement for node, message in heard.items()},
            )

    def _read_orders(self, barrier: Barrier, heard: dict[int, FromNode]) -> dict[int, np.ndarray]:
        orders, kinds = {}, self._world.catalogue.kinds
        for node in list(barrier.streams):
            try:
                orders[node] = decode_order(heard[node].order, self._round.replicas, kinds)
            except ValueError:
                barrier.leave_out(node, "it sent a malformed order")
        return orders

    async def _settle(self, barrier: Barrier, hellos: dict[int, Hello]) -> None:
        """Wait for the ledger, then have the nodes witness its new checkpoint."""
        sizes = {node: hellos[node].witnessed_size for node in barrier.streams}
        settled = await self._ledger.drain(sizes.values())
        self._balances = settled.balances
        if settled.void_trades:
            cause = f"{settled.void_trades} lacked signatures or met an objection"
            self._run.add_event(
                "trades void", round=self._round.number, count=settled.void_trades, cause=cause
            )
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

    def _note(self, node: int, cause: str) -> None:
        where = {"round": self._round.number, "slot": self._slot, "node": node}
        self._run.add_event("node left out", **where, cause=cause)
