"""The cloud's side of training: screening updates, aggregating them and keeping the record."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgefed.base.model import model_sha256, own_weights, weights_for
from edgefed.base.storage import Arrays
from edgefed.contracts import MICRO
from edgefed.federation.aggregation import load_aggregation
from edgefed.node.measures import total
from edgefed.node.update import Update
from edgefed.scenario import Scenario
from edgefed.scenario.schedule import Round, schedule_round


@dataclass
class RoundRecord:
    """A finished round: a row of metrics for each node that was present, and what went wrong."""

    round: Round
    rows: list[dict[str, Any]]
    events: list[dict[str, Any]] = field(default_factory=list)


class Federation:
    """The model and the running totals of a run. Every runtime feeds this class its updates."""

    def __init__(self, scenario: Scenario, model: Arrays) -> None:
        self.scenario, self.model = scenario, model
        self.rounds_done = 0
        self.evaluated: list[Update] = []
        self._rule = load_aggregation(scenario.training)
        self._expected = _layout(weights_for(0, model))
        nodes = scenario.network.nodes
        self._share_sums = np.zeros(nodes)
        self._books = np.zeros((nodes, 3), np.int64)  # trades bought, spent, earned

    @property
    def finished(self) -> bool:
        return self.rounds_done > self.scenario.training.rounds

    @property
    def next_round(self) -> Round:
        return schedule_round(self.scenario, self.rounds_done + 1)

    def finish_round(self, updates: Iterable[Update]) -> RoundRecord:
        present = sorted(updates, key=lambda update: update.node)
        record = RoundRecord(self.next_round, [])
        shares = {}
        if record.round.phase == "train":
            shares = self._aggregate(present, record.events)
        else:
            self.evaluated = present
        for update in present:
            tally, share = update.tally, shares.get(update.node, 0.0)
            self._share_sums[update.node] += share
            books = tally.bought, tally.spent_micro, tally.earned_micro
            self._books[update.node] += books
            row: dict[str, Any] = {
                "round": record.round.number,
                "phase": record.round.phase,
                "node": update.node,
            }
            row |= {"weight": share, "contribution": update.contribution, **tally.measures()}
            record.rows.append(update.extras | row | _money(*books))
        self.rounds_done += 1
        return record

    def summary(self) -> dict[str, Any]:
        """The measures of the evaluation, for the network and for each node."""
        scenario, evaluated = self.scenario, {update.node: update for update in self.evaluated}
        nodes = [
            {
                "node": node,
                "weight": float(self._share_sums[node]) / max(scenario.training.rounds, 1),
                **update.tally.measures(),
                **_money(*self._books[node].tolist()),
                "bought_from": {str(k): n for k, n in enumerate(update.bought_from) if n},
                "cached_tasks": update.cached_tasks,
            }
            for node, update in evaluated.items()
        ]
        return {
            "policy": scenario.policy,
            "seed": scenario.seed,
            **total(update.tally for update in self.evaluated).measures(),
            "trades": int(self._books[:, 0].sum()),
            "model_sha256": model_sha256(self.model),
            "absent_nodes": [n for n in range(scenario.network.nodes) if n not in evaluated],
            "nodes": nodes,
        }

    def state(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "rounds_done": self.rounds_done,
            "share_sums": self._share_sums,
            "books": self._books,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.model, self.rounds_done = state["model"], state["rounds_done"]
        self._share_sums, self._books = state["share_sums"], state["books"]

    def _aggregate(self, updates: list[Update], events: list[dict[str, Any]]) -> dict[int, float]:
        sound = []
        for update in updates:
            if fault := self._fault(update):
                events.append({"event": "update dropped", "node": update.node, "cause": fault})
            else:
                sound.append(update)
        if not self._rule.federated:
            for update in sound:
                self.model = self.model | own_weights(update.node, update.weights)
            return {}
        chosen = sound[: self.scenario.training.participants]
        if not chosen:
            return {}
        shares = self._rule.shares(chosen)
        claims = self._rule.uncapped_shares(chosen)
        for update, share, claim in zip(chosen, shares, claims, strict=True):
            if claim > share + 1e-12:
                cause = f"its weight of {claim:.3f} was cut to {share:.3f}"
                events.append({"event": "weight capped", "node": update.node, "cause": cause})
        self.model = self._rule.combine(chosen, shares)
        return {update.node: float(share) for update, share in zip(chosen, shares, strict=True)}

    def _fault(self, update: Update) -> str | None:
        if _layout(update.weights) != self._expected:
            return "its weights have the wrong names, shapes or types"
        if not all(np.isfinite(array).all() for array in update.weights.values()):
            return "its weights are not all finite"
        if not math.isfinite(update.contribution):
            return "its contribution is not finite"
        return None


def _layout(weights: Arrays) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    return {name: (array.shape, array.dtype) for name, array in weights.items()}


def _money(bought: int, spent_micro: int, earned_micro: int) -> dict[str, float]:
    return {"trades": bought, "spent": spent_micro / MICRO, "earned": earned_micro / MICRO}
