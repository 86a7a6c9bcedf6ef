"""The cloud's side of a run: what each round sends out, and the record of what came back."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from edgefed.base.errors import InputError, RunError
from edgefed.base.model import model_sha256
from edgefed.base.storage import Arrays
from edgefed.federation.accounts import Accounts, books_of, money, with_takings
from edgefed.federation.aggregator import Aggregator
from edgefed.learners.bicc.retirement import is_retired
from edgefed.market.takings import Takings
from edgefed.node.measures import Tally, total
from edgefed.node.update import Update
from edgefed.scenario import Scenario
from edgefed.scenario.schedule import Round, schedule_round, scheduled_nodes


class Brief(NamedTuple):
    """What one node is told as a round starts."""

    weights: Arrays  # none, if it is to carry on with its own
    config: Mapping[str, Any]
    send_weights: bool


@dataclass
class RoundRecord:
    """A finished round."""

    round: Round
    rows: list[dict[str, Any]]  # the metrics of each node that was present
    slots: list[dict[str, Any]]  # the measures of those nodes together, slot by slot
    events: list[dict[str, Any]] = field(default_factory=list)  # what went wrong


class Federation:
    """Every runtime drives this class: `start_round`, the round's slots, then `finish_round`."""

    def __init__(self, scenario: Scenario, model: Arrays) -> None:
        self.scenario, self.rounds_done = scenario, 0
        self._aggregator = Aggregator(scenario, model)
        self._accounts = Accounts(scenario.network.nodes)
        self._have_a_model: set[int] = set()
        self._any_update_used = False
        self._evaluation: dict[str, Any] = {}
        if not scheduled_nodes(scenario, schedule_round(scenario, scenario.training.rounds + 1)):
            raise InputError("Every node leaves before the evaluation. Remove some leaves_round.")

    @property
    def model(self) -> Arrays:
        return self._aggregator.models.as_file()

    @property
    def finished(self) -> bool:
        return self.rounds_done > self.scenario.training.rounds

    @property
    def next_round(self) -> Round:
        return schedule_round(self.scenario, self.rounds_done + 1)

    def weights_of(self, node: int) -> Arrays:
        return self._aggregator.models.of(node)

    def start_round(self, nodes: Collection[int]) -> dict[int, Brief]:
        """A brief for each of the nodes that are present."""
        round_ = self.next_round
        if round_.phase == "evaluate":
            return {node: Brief(self.weights_of(node), {}, False) for node in nodes}
        # A node that is not chosen keeps the model that it has, unless it is new and has none.
        briefs = {
            node: Brief({} if node in self._have_a_model else self.weights_of(node), {}, False)
            for node in nodes
        }
        chosen = self._aggregator.assign(round_.number, nodes)
        return briefs | {node: Brief(*assignment, True) for node, assignment in chosen.items()}

    def finish_round(self, updates: Iterable[Update], takings: Takings) -> RoundRecord:
        round_, accounts = self.next_round, self._accounts
        present = sorted(updates, key=lambda update: update.node)
        accounts.add(takings)
        accounts.missed_rounds += len(scheduled_nodes(self.scenario, round_)) - len(present)
        tallies = {u.node: with_takings(u.tally, takings, u.node, self.scenario) for u in present}
        measured = {
            node: tally.since(round_.first_measured_span) for node, tally in tallies.items()
        }
        record = RoundRecord(
            round_, [], _by_slot(round_, tallies.values()), _market_events(takings)
        )

        shares = {}
        if round_.phase == "train":
            shares = self._aggregate(present, takings, record)
        else:
            self._evaluation = self._evaluate(present, measured, takings)
        books = books_of(takings)
        for update in present:
            node = update.node
            row: dict[str, Any] = {"round": round_.number, "phase": round_.phase, "node": node}
            row |= {"weight": shares.get(node, 0.0), "contribution": update.contribution}
            record.rows.append(update.extras | row | measured[node].measures() | money(books[node]))
        self.rounds_done += 1
        return record

    def summary(self) -> dict[str, Any]:
        """The measures of the evaluation, for the network and for each node."""
        return self._evaluation

    def state(self) -> dict[str, Any]:
        return self._aggregator.state() | {
            "rounds_done": self.rounds_done,
            "accounts": self._accounts.state(),
            "have_a_model": self._have_a_model,
            "any_update_used": self._any_update_used,
            "evaluation": self._evaluation,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        if "accounts" not in state:
            state = _from_release_0_2(state)
        self._aggregator.load_state(state)
        self._accounts.load_state(state["accounts"])
        self.rounds_done, self._evaluation = state["rounds_done"], state["evaluation"]
        self._have_a_model, self._any_update_used = state["have_a_model"], state["any_update_used"]

    def _aggregate(
        self, updates: list[Update], takings: Takings, record: RoundRecord
    ) -> dict[int, float]:
        number, accounts = record.round.number, self._accounts
        for update in updates:
            update.samples_seen = int(takings.requested_kinds[update.node])
            self._have_a_model.add(update.node)
        taken = self._aggregator.take(number, updates)
        record.events += taken.events
        dropped = [event for event in taken.events if event["event"] == "update dropped"]
        accounts.dropped_updates += len(dropped)
        self._any_update_used |= taken.used_any
        for node, share in taken.shares.items():
            accounts.share_sums[node] += share
        if number == self.scenario.training.rounds and self.model and not self._any_update_used:
            cause = (
                f"Node {dropped[0]['node']}'s was dropped because {dropped[0]['cause']}."
                if dropped
                else _NONE_ARRIVED
            )
            raise RunError(
                f"No update was usable in {number} rounds, so the model is untrained. {cause}"
            )
        return taken.shares

    def _evaluate(
        self, updates: list[Update], measured: dict[int, Tally], takings: Takings
    ) -> dict[str, Any]:
        scenario, accounts, network = self.scenario, self._accounts, total(measured.values())
        nodes = []
        for update in updates:
            node, measures = update.node, measured[update.node].measures()
            sellers = takings.bought_from[node].nonzero()[0].tolist()
            nodes.append(
                {
                    "node": node,
                    "weight": float(accounts.share_sums[node]) / max(scenario.training.rounds, 1),
                    **measures,
                    "profit": measures["income"] - measures["cost"],
                    **accounts.of(node),
                    "bought_from": {str(n): int(takings.bought_from[node, n]) for n in sellers},
                    "cached_tasks": update.cached_tasks,
                }
            )
        retired = any(is_retired(self.weights_of(node)) for node in measured)
        return {
            "policy": scenario.policy,
            **({"model_retired": True} if retired else {}),
            "seed": scenario.seed,
            **network.measures(),
            **network.details(),
            "trades": int(accounts.books[:, 0].sum()),
            "void_trades": accounts.void_trades,
            "dropped_updates": accounts.dropped_updates,
            "missed_rounds": accounts.missed_rounds,
            "model_sha256": model_sha256(self.model),
            "absent_nodes": [
                node for node in range(scenario.network.nodes) if node not in measured
            ],
            "nodes": nodes,
        }


_NONE_ARRIVED = "None arrived in time: check slowness, training.buffer and the rule's own options."


def _by_slot(round_: Round, tallies: Collection[Tally]) -> list[dict[str, Any]]:
    rows = total(tallies).by_span() if tallies else []
    return [
        {"phase": round_.phase, "slot": round_.first_slot_of(span), **row}
        for span, row in enumerate(rows)
    ]


def _market_events(takings: Takings) -> list[dict[str, Any]]:
    events: list[dict[str, Any]] = []
    if count := takings.void_trades:
        cause = f"{count} lacked signatures or met an objection"
        events.append({"event": "trades void", "count": count, "cause": cause})
    for node, slot, slots in takings.new_bans:
        cause = f"it failed to pay or deliver too often, and may not trade for {slots} slots"
        events.append({"event": "node shut out", "node": node, "slot": slot, "cause": cause})
    return events


def _from_release_0_2(state: dict[str, Any]) -> dict[str, Any]:
    return state | {
        "accounts": {name: state[name] for name in ("share_sums", "books")},
        "have_a_model": set(),
        "any_update_used": True,
        "evaluation": {},
    }
