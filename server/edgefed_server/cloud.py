"""The cloud's life: start, go on from the last checkpoint as often as needed, and stop."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

import uvloop
from flwr.serverapp import Grid

from edgefed.base.errors import RunError
from edgefed.base.model import load_model
from edgefed.federation.federation import Federation
from edgefed.scenario.schedule import Phase
from edgefed_protocol.flower.messages import to_record
from edgefed_protocol.identity.keys import node_name
from edgefed_protocol.identity.member import Member
from edgefed_protocol.ledger_client import LedgerClient
from edgefed_server.barrier import RoundAbandoned
from edgefed_server.broker import Broker
from edgefed_server.grid import ResidentGrid, RoundGrid
from edgefed_server.service import CloudService
from edgefed_server.strategy import ContributionStrategy, EvaluationIncomplete
from edgefed_server.superlink import StockGrid, summon_nodes

T = TypeVar("T")

RETRY_PAUSE_S = 0.5


class Cloud:
    """One run of the server. `superlink` is Flower's own grid, in the `flower` runtime."""

    def __init__(self, member: Member, superlink: Grid | None = None) -> None:
        self._member, self._superlink = member, superlink
        self._scenario, self._run = member.world.scenario, member.run
        self._loop = uvloop.new_event_loop()
        self._service = CloudService(member.world.nodes)
        self._everyone_due = True

    def serve(self) -> None:
        if self._run.summary.exists():
            return
        self._wait(self._start())
        cause: str | None = "the cloud stopped"
        try:
            self._play_rounds()
            cause = None
        except RunError as error:
            self._run.add_event("run failed", cause=str(error))
            raise
        finally:
            self._wait(self._stop(cause))
            self._loop.close()

    async def _start(self) -> None:
        member, runtime = self._member, self._scenario.runtime
        self._ledger = LedgerClient(
            member.ledger_address, member.keys, member.genesis, runtime.wait_s
        )
        self._broker = Broker(member.world, self._service.trading, self._ledger, self._run)
        federation = Federation(self._scenario, load_model(member.given.model)[0])
        self._strategy = ContributionStrategy(federation, self._broker, self._run, self._gather)
        self._strategy.restore()
        await self._service.start(member.cloud_address, member.keys)

        self._grid: RoundGrid = ResidentGrid(self._loop, self._service.attending)
        self._summoner = None
        if self._superlink and runtime.rounds == "stock":
            self._grid = StockGrid(self._loop, self._superlink)
        elif self._superlink:
            summons = summon_nodes(self._superlink, self._service.attending, member.world.nodes)
            self._summoner = asyncio.create_task(summons)
        self._grid.meanwhile = self._strategy.trade

    async def _stop(self, cause: str | None) -> None:
        if self._summoner:
            self._summoner.cancel()
        await self._service.stop(cause)
        await self._ledger.close()

    def _play_rounds(self) -> None:
        federation, runtime = self._strategy.federation, self._scenario.runtime
        first_failure_s: dict[int, float] = {}
        while not federation.finished:
            round_ = federation.next_round
            self._wait(self._broker.open_attempt(round_))
            if self._broker.attempt > 1:
                self._run.add_event("resumed", round=round_.number, attempt=self._broker.attempt)
            try:
                self._strategy.start(
                    self._grid,
                    to_record(federation.model),
                    # The last of them includes the evaluation, if need be with no training.
                    num_rounds=max(self._scenario.training.rounds - federation.rounds_done, 1),
                    timeout=runtime.message_deadline_s,
                )
            except RoundAbandoned as error:
                number, now_s = federation.next_round.number, time.monotonic()
                self._run.add_event("round abandoned", round=number, cause=str(error))
                if isinstance(error, EvaluationIncomplete):
                    first_failure_s.pop(number, None)
                elif now_s - first_failure_s.setdefault(number, now_s) > runtime.wait_s:
                    raise self._no_quorum(list(self._broker.last_present)) from error
                self._everyone_due = True
                self._wait(asyncio.sleep(RETRY_PAUSE_S))

    def _gather(self, phase: Phase) -> list[int]:
        """The nodes to invite. A start or an evaluation waits for all, others for a quorum."""
        nodes, quorum = self._scenario.network.nodes, self._scenario.quorum
        wanted = nodes if self._everyone_due or phase == "evaluate" else quorum
        self._wait(self._grid.wait_for_nodes(wanted, self._scenario.runtime.wait_s))
        self._everyone_due = False
        node_ids = list(self._grid.get_node_ids())
        if len(node_ids) < quorum:
            raise self._no_quorum(node_ids)
        return node_ids

    def _no_quorum(self, present: list[int]) -> RunError:
        scenario = self._scenario
        missing = [node_name(n) for n in range(scenario.network.nodes) if n not in present]
        return RunError(
            f"Fewer than the quorum of {scenario.quorum} nodes took part for "
            f"{scenario.runtime.wait_s:g} s. Missing: {', '.join(missing) or 'their updates'}. "
            "Bring them back, then resume the run."
        )

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._loop.run_until_complete(work)
