"""Federated rounds while the nodes serve. The cloud's clock ends a round, and no node waits."""

import asyncio
from collections import Counter

import safetensors.numpy

from edgefed.base.model import load_model, save_model
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.federation.aggregation import Assignment
from edgefed.federation.aggregator import Aggregator
from edgefed.node.update import Update
from edgefed_protocol.identity.member import Member
from edgefed_protocol.live.messages import Model, Report, RoundEnds, Trained
from edgefed_protocol.live.serving import is_set_within
from edgefed_server.live.relay import Relay

_PATIENCE_S = 2.0  # for updates, beyond the slot in which a node hears that the round has ended


class Rounds:
    def __init__(self, member: Member, relay: Relay) -> None:
        self._run, self._scenario, self._relay = member.run, member.world.scenario, relay
        self._aggregator = Aggregator(self._scenario, load_model(member.given.model)[0])
        self._checkpoint = member.run.checkpoints("cloud") / "rounds.safetensors"
        self.done = 0
        if self._checkpoint.exists():
            saved = load_snapshot(self._checkpoint)
            self._aggregator.load_state(saved["aggregator"])
            self.done = saved["rounds_done"]
        self._awaited: set[int] = set()
        self._updates: list[Update] = []
        self._all_in = asyncio.Event()
        self._samples_seen: Counter[int] = Counter()

    async def run(self) -> None:
        training, slot_s = self._scenario.training, self._scenario.live.slot_s
        while training.rounds and self._aggregator.models.as_file():
            assigned = self._aggregator.assign(self.done + 1, self._relay.streams)
            for node in self._relay.streams:
                self.send_model(node, assigned.get(node))
            self._samples_seen.clear()
            await asyncio.sleep(training.slots_per_round * slot_s)

            self._awaited, self._updates = assigned.keys() & self._relay.streams.keys(), []
            self._all_in.clear()
            self._relay.send(sorted(self._awaited), RoundEnds(self.done + 1))
            if self._awaited:
                await is_set_within(self._all_in, slot_s + _PATIENCE_S)
            late, self._awaited = self._awaited, set()
            for node in sorted(late):
                self._run.add_event("update missed", node=node, cause="it did not come in time")
            if self._updates:
                await self._aggregate()

    def send_model(self, node: int, assignment: Assignment | None = None) -> None:
        weights, config = assignment or Assignment(self._aggregator.models.of(node))
        if weights:
            model = Model(self.done + 1, safetensors.numpy.save(weights), dict(config))
            self._relay.send([node], model)

    def note_report(self, node: int, report: Report) -> None:
        self._samples_seen[node] += len(report.interest.keys() | report.wanted)

    def take(self, node: int, trained: Trained) -> None:
        if node not in self._awaited or trained.number != self.done + 1:
            return
        self._awaited.remove(node)
        if not self._awaited:
            self._all_in.set()
        try:
            weights = safetensors.numpy.load(trained.weights)
        except (safetensors.SafetensorError, KeyError):
            weights = {}  # which the aggregator drops, and says so
        if trained.samples:  # a node with no requests has learned nothing new
            update = Update(node, weights, trained.contribution, trained.samples)
            update.samples_seen = self._samples_seen[node]
            self._updates.append(update)

    async def _aggregate(self) -> None:
        self.done += 1
        for event in self._aggregator.take(self.done, self._updates).events:
            self._run.add_event(round=self.done, **event)
        state = {"aggregator": self._aggregator.state(), "rounds_done": self.done}
        await asyncio.to_thread(save_snapshot, self._checkpoint, state)
        model = self._aggregator.models.as_file()
        await asyncio.to_thread(save_model, self._run.model, model, self._scenario.policy)
