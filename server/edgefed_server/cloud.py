"""The cloud's life: play round after round, and go back to the last checkpoint if one breaks."""

import asyncio
import time

import uvloop
from flwr.serverapp import Grid

from edgefed.base.errors import RunError
from edgefed.base.model import load_model
from edgefed.federation.federation import Federation
from edgefed.node.update import Update
from edgefed.scenario.schedule import Round
from edgefed_protocol.flower.rounds import Invitation, invitation_message
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.identity.member import Member
from edgefed_protocol.ledger_client import LedgerClient
from edgefed_server.barrier import RoundAbandoned
from edgefed_server.broker import Broker
from edgefed_server.couriers import Courier, ResidentCourier
from edgefed_server.invitations import Invitations
from edgefed_server.service import CloudService
from edgefed_server.superlink import StockCourier, summon_nodes

RETRY_PAUSE_S = 0.5
# A cost that lacks some nodes is a last resort, so the evaluation is first played again.
EVALUATION_TRIES = 3


class EvaluationIncomplete(RoundAbandoned):
    """It had its quorum, so it does not count against the cloud's patience."""


class Cloud:
    """One run of the server. `superlink` is Flower's own grid, in the `flower` runtime."""

    def __init__(self, member: Member, superlink: Grid | None = None) -> None:
        self._member, self._superlink = member, superlink
        self._scenario, self._run = member.world.scenario, member.run
        self._evaluations = 0

    def serve(self) -> None:
        if not self._run.played:
            uvloop.run(self._serve())

    async def _serve(self) -> None:
        member, runtime, service = (
            self._member,
            self._scenario.runtime,
            CloudService(self._member.world.nodes),
        )
        self._ledger = LedgerClient(
            member.ledger_address, member.keys, member.genesis, runtime.wait_s
        )
        self._broker = Broker(member.world, service.trading, self._ledger, self._run)
        await service.start(member.cloud_address, member.keys)

        self._courier: Courier = ResidentCourier(service.attending)
        if self._superlink and runtime.rounds == "stock":
            self._courier = StockCourier(self._superlink)
        elif self._superlink:
            summons = summon_nodes(self._superlink, service.attending, member.world.nodes)
            self._summoner = asyncio.create_task(summons)

        cause: str | None = "the cloud stopped"
        try:
            await self._play_rounds()
            cause = None
        except RunError as error:
            self._run.add_event("run failed", cause=str(error))
            raise
        finally:
            await service.stop(cause)
            await self._ledger.close()

    async def _play_rounds(self) -> None:
        first_failure_s: dict[int, float] = {}
        while True:
            federation = self._restore()
            await self._broker.open_attempt(federation.next_round)
            try:
                await self._play_round(federation, wait_for_all=True)
                while not federation.finished:
                    await self._play_round(federation, federation.next_round.phase == "evaluate")
                return self._run.finish(federation)
            except RoundAbandoned as error:
                number, now_s = federation.next_round.number, time.monotonic()
                self._run.add_event("round abandoned", round=number, cause=str(error))
                if isinstance(error, EvaluationIncomplete):
                    first_failure_s.pop(number, None)
                elif (
                    now_s - first_failure_s.setdefault(number, now_s)
                    > self._scenario.runtime.wait_s
                ):
                    raise self._no_quorum(set(self._broker.last_present)) from error
                await asyncio.sleep(RETRY_PAUSE_S)

    async def _play_round(self, federation: Federation, wait_for_all: bool) -> None:
        round_, runtime, quorum = (
            federation.next_round,
            self._scenario.runtime,
            self._scenario.quorum,
        )
        everyone = set(range(self._scenario.network.nodes))
        count = len(everyone) if wait_for_all else quorum
        nodes = await self._courier.wait_for_nodes(everyone, count, runtime.wait_s)
        if len(nodes) < quorum:
            raise self._no_quorum(nodes)

        invitation = Invitation(round_.number, self._broker.attempt, self._accepted_rounds)
        messages = {node: invitation_message(node, invitation, federation.model) for node in nodes}
        async with Invitations(self._courier, messages) as invitations:
            tickets = await self._broker.trade(round_, invitations)
            updates, unheard = await invitations.updates(tickets, runtime.message_deadline_s)
        for node, cause in unheard.items():
            self._run.add_event("node left out", round=round_.number, node=node, cause=cause)

        if len(updates) < quorum:
            raise RoundAbandoned(f"only {len(updates)} nodes sent an update")
        if round_.phase == "evaluate":
            self._evaluations += 1
            if len(updates) < len(nodes) and self._evaluations < EVALUATION_TRIES:
                raise EvaluationIncomplete("a node dropped out of the evaluation")
        self._accept(federation, round_, updates)

    def _accept(self, federation: Federation, round_: Round, updates: list[Update]) -> None:
        record = federation.finish_round(updates)
        for update in updates:
            if self._accepted_rounds[update.node] < round_.number - 1:
                self._run.add_event("node rejoined", round=round_.number, node=update.node)
            self._accepted_rounds[update.node] = round_.number
        self._run.add_round(record)
        if round_.phase == "train":
            state = {"accepted_rounds": self._accepted_rounds, "federation": federation.state()}
            self._run.save_progress(state)

    def _restore(self) -> Federation:
        federation = Federation(self._scenario, load_model(self._member.given.model)[0])
        self._accepted_rounds = [0] * self._scenario.network.nodes
        if state := self._run.restore_progress():
            federation.load_state(state["federation"])
            self._accepted_rounds = state["accepted_rounds"]
        return federation

    def _no_quorum(self, present: set[int]) -> RunError:
        scenario = self._scenario
        missing = [node_name(n) for n in range(scenario.network.nodes) if n not in present]
        return RunError(
            f"Fewer than the quorum of {scenario.quorum} nodes took part for "
            f"{scenario.runtime.wait_s:g} s. Missing: {', '.join(missing) or 'their updates'}. "
            "Bring them back, then resume the run."
        )
