"""The cloud's life: play round after round, and go back to the last checkpoint if one breaks."""

import asyncio
import time
from collections.abc import Collection

import uvloop
from flwr.serverapp import Grid

from edgefed.base.errors import RunError
from edgefed.base.model import load_model
from edgefed.federation.federation import Federation
from edgefed.scenario.schedule import Round, scheduled_nodes
from edgefed_protocol.flower.rounds import Invitation, invitation_message, witness_message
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
        self._missing: dict[int, str] = {}  # nodes that have not been back since they were left out

    def serve(self) -> None:
        if not self._run.played:
            uvloop.run(self._serve())

    async def _serve(self) -> None:
        member, runtime = self._member, self._scenario.runtime
        service = CloudService(member.world.nodes)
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
        wait_s = self._scenario.runtime.wait_s
        first_failure_s: dict[int, float] = {}
        while not (federation := await self._go_back_to_checkpoint()).finished:
            try:
                await self._play_round(federation, wait_for_all=True)
                while not federation.finished:
                    await self._play_round(federation, federation.next_round.phase == "evaluate")
                break
            except RoundAbandoned as error:
                round_, now_s = federation.next_round, time.monotonic()
                self._run.add_event("round abandoned", round=round_.number, cause=str(error))
                if isinstance(error, EvaluationIncomplete):
                    first_failure_s.pop(round_.number, None)
                elif now_s - first_failure_s.setdefault(round_.number, now_s) > wait_s:
                    raise self._no_quorum(round_) from error
                await asyncio.sleep(RETRY_PAUSE_S)
        await self._close_books()
        self._run.finish(federation)

    async def _play_round(self, federation: Federation, wait_for_all: bool) -> None:
        round_, broker = federation.next_round, self._broker
        nodes = await self._gather(round_, wait_for_all)
        messages = {
            node: invitation_message(
                node, Invitation(round_.number, broker.attempt, self._accepted_rounds[node]), brief
            )
            for node, brief in federation.start_round(nodes).items()
        }
        async with Invitations(self._courier, messages) as invitations:
            try:
                tickets, takings = await broker.trade(round_, invitations, self._quorum(round_))
                deadline_s = self._scenario.runtime.message_deadline_s
                updates, unheard = await invitations.updates(tickets, round_.spans, deadline_s)
                for node, cause in unheard.items():
                    broker.note_left_out(node, cause)
            finally:
                self._missing |= broker.left_out

        if len(updates) < self._quorum(round_):
            raise RoundAbandoned(f"only {len(updates)} nodes sent an update")
        if round_.phase == "evaluate":
            self._evaluations += 1
            if len(updates) < len(nodes) and self._evaluations < EVALUATION_TRIES:
                raise EvaluationIncomplete("a node dropped out of the evaluation")
        self._run.add_round(federation.finish_round(updates, takings))
        self._accept(federation, round_, [update.node for update in updates])

    async def _gather(self, round_: Round, wait_for_all: bool) -> set[int]:
        """The nodes to invite: all that are due and connected, if they make a quorum."""
        due, quorum = set(scheduled_nodes(self._scenario, round_)), self._quorum(round_)
        # A node that is due for the first time may still be starting.
        newcomers = {node for node in due - self._missing.keys() if not self._accepted_rounds[node]}
        count = len(due) if wait_for_all or newcomers else quorum
        nodes = await self._courier.wait_for_nodes(due, count, self._scenario.runtime.wait_s)
        for node in sorted(due - nodes - self._missing.keys()):
            self._missing[node] = cause = "it is not connected"
            self._run.add_event("node left out", round=round_.number, node=node, cause=cause)
        if len(nodes) < quorum:
            raise self._no_quorum(round_, reachable=nodes)
        return nodes

    def _accept(self, federation: Federation, round_: Round, nodes: list[int]) -> None:
        """Make the round final. The next invitation tells the nodes so."""
        for node in nodes:
            if self._missing.pop(node, None) and self._accepted_rounds[node] < round_.number - 1:
                self._run.add_event("node rejoined", round=round_.number, node=node)
            self._accepted_rounds[node] = round_.number
        self._run.save_progress(
            {
                "accepted_rounds": self._accepted_rounds,
                "federation": federation.state(),
                "exchange": self._broker.state(),
            }
        )

    async def _go_back_to_checkpoint(self) -> Federation:
        federation = Federation(self._scenario, load_model(self._member.given.model)[0])
        state = self._run.load_progress() or {}
        self._accepted_rounds = state.get("accepted_rounds", [0] * self._scenario.network.nodes)
        if state:
            federation.load_state(state["federation"])
        if not federation.finished:
            await self._broker.open_attempt(federation.next_round, state.get("exchange", {}))
        self._run.drop_rows_after_progress()  # only now: the ledger may refuse to go back
        return federation

    async def _close_books(self) -> None:
        """Close the ledger, and show the nodes that, so that nobody can reopen it unseen."""
        size, last_round = self._broker.witnessed_size, self._scenario.training.rounds + 1
        settled = await self._ledger.close_books([size])
        if not size:  # the cloud was restarted after the evaluation, and the nodes may be gone
            return
        messages = {
            node: witness_message(node, settled.checkpoint, settled.proofs[size])
            for node, accepted in enumerate(self._accepted_rounds)
            if accepted == last_round
        }
        async with Invitations(self._courier, messages) as invitations:
            lines = await invitations.cosignatures(self._scenario.runtime.message_deadline_s)
        await self._ledger.store_cosignatures(settled.checkpoint, lines)

    def _quorum(self, round_: Round) -> int:
        due = len(scheduled_nodes(self._scenario, round_))
        return min(self._scenario.runtime.quorum or due // 2 + 1, due)

    def _no_quorum(self, round_: Round, reachable: Collection[int] = ()) -> RunError:
        missing = {
            node: why for node, why in sorted(self._missing.items()) if node not in reachable
        }
        causes = "; ".join(f"{node_name(node)}: {cause}" for node, cause in missing.items())
        return RunError(
            f"Fewer than the quorum of {self._quorum(round_)} nodes took part for "
            f"{self._scenario.runtime.wait_s:g} s. Missing: {', '.join(map(node_name, missing))}. "
            f"They were left out as follows. {causes}. Mend that, then resume the run."
        )
