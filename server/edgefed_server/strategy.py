"""The Flower strategy. Its rounds are the federation's, so a resumed run carries on counting."""

from collections.abc import Callable, Iterable
from logging import INFO, WARNING
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from edgefed.federation.federation import Federation
from edgefed.node.measures import total
from edgefed.node.update import Update
from edgefed.runs.folder import RunFolder
from edgefed.scenario.schedule import Phase
from edgefed_protocol.flower.messages import to_record
from edgefed_protocol.flower.rounds import Invitation, pack_invitation, ticket_of, unpack_update
from edgefed_server.barrier import RoundAbandoned
from edgefed_server.broker import Broker

# A cost that lacks some nodes is a last resort, so the evaluation is first played again.
EVALUATION_TRIES = 3


class EvaluationIncomplete(RoundAbandoned):
    """It had its quorum, so it does not count against the cloud's patience."""


class ContributionStrategy(Strategy):
    """Aggregates by the scenario's rule, and checkpoints the cloud after every round."""

    def __init__(
        self,
        federation: Federation,
        broker: Broker,
        run: RunFolder,
        gather_nodes: Callable[[Phase], list[int]],
    ) -> None:
        self.federation = federation
        self._broker, self._run, self._gather_nodes = broker, run, gather_nodes
        self._accepted_rounds = [0] * federation.scenario.network.nodes
        self._tickets: dict[str, int] = {}
        self._invited = self._evaluations = 0

    def restore(self) -> None:
        if state := self._run.restore_progress():
            self.federation.load_state(state["federation"])
            self._accepted_rounds = state["accepted_rounds"]

    async def trade(self, expected: Callable[[], int]) -> dict[str, int]:
        arrival_s = self.federation.scenario.runtime.message_deadline_s
        self._tickets = await self._broker.trade(self.federation.next_round, expected, arrival_s)
        return self._tickets

    def summary(self) -> None:
        log(INFO, "\t└──> Aggregation: %s", self.federation.scenario.training.aggregation)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._invite("train", MessageType.TRAIN, arrays)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        if not self._invited:
            return None, None
        metrics = self._finish_round(self._updates(replies))
        state: dict[str, Any] = {"accepted_rounds": self._accepted_rounds}
        self._run.save_progress(state | {"federation": self.federation.state()})
        return to_record(self.federation.model), metrics

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self._invite("evaluate", MessageType.EVALUATE, arrays)

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        if not self._invited:
            return None
        updates = self._updates(replies)
        self._evaluations += 1
        if len(updates) < self._invited and self._evaluations < EVALUATION_TRIES:
            raise EvaluationIncomplete("a node dropped out of the evaluation")
        metrics = self._finish_round(updates)
        self._run.finish(self.federation)
        return metrics

    def _invite(self, phase: Phase, message_type: str, model: ArrayRecord) -> list[Message]:
        round_ = self.federation.next_round
        node_ids = self._gather_nodes(phase) if round_.phase == phase else []
        self._invited = len(node_ids)
        invitation = Invitation(round_.number, self._broker.attempt, self._accepted_rounds)
        content = pack_invitation(invitation, model)
        return [Message(content, node_id, message_type) for node_id in node_ids]

    def _updates(self, replies: Iterable[Message]) -> list[Update]:
        """The updates of nodes that traded to the end. A ticket, not the reply, says whose."""
        updates, number = [], self.federation.next_round.number
        unheard = dict.fromkeys(self._tickets.values(), "its reply did not come in time")
        for reply in replies:
            if (node := self._tickets.pop(ticket_of(reply.content), None)) is not None:
                try:
                    updates.append(unpack_update(reply.content, node))
                    del unheard[node]
                except ValueError as error:
                    unheard[node] = str(error)
        for node, cause in unheard.items():
            self._run.add_event("node left out", round=number, node=node, cause=cause)
        if len(updates) < self.federation.scenario.quorum:
            raise RoundAbandoned(f"only {len(updates)} nodes sent an update")
        return updates

    def _finish_round(self, updates: list[Update]) -> MetricRecord:
        record = self.federation.finish_round(updates)
        number = record.round.number
        for update in updates:
            if self._accepted_rounds[update.node] < number - 1:
                self._run.add_event("node rejoined", round=number, node=update.node)
            self._accepted_rounds[update.node] = number
        for event in record.events:
            log(
                WARNING,
                "Round %d, node %d: %s, %s",
                number,
                event["node"],
                event["event"],
                event["cause"],
            )
        self._run.add_round(record)
        return MetricRecord(dict(total(update.tally for update in updates).measures()))
