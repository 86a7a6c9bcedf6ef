"""The rounds of a run: training in equal rounds, then one round of evaluation."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from edgefed.scenario import Scenario
from edgefed.scenario.nodes import settings_of

if TYPE_CHECKING:
    import numpy as np

Phase = Literal["train", "evaluate"]

Slots = TypeVar("Slots", int, "np.ndarray")

MAX_SPANS = 1_000


class Round(NamedTuple):
    number: int  # from 1
    phase: Phase
    replicas: int
    slots: range  # counted from the start of the phase
    first_measured_slot: int
    slots_before_phase: int  # the ledger counts slots from the start of the run

    @property
    def span_slots(self) -> int:
        """Results are kept for each *span*: one slot, or in a very long round several."""
        return -(-len(self.slots) // MAX_SPANS)

    @property
    def first_measured_span(self) -> int:
        return -(-(self.first_measured_slot - self.slots.start) // self.span_slots)

    @property
    def spans(self) -> int:
        return self.span_of(self.slots[-1]) + 1

    def span_of(self, slot: Slots) -> Slots:
        return self.first_measured_span + (slot - self.first_measured_slot) // self.span_slots

    def first_slot_of(self, span: int) -> int:
        slot = self.first_measured_slot + (span - self.first_measured_span) * self.span_slots
        return max(slot, self.slots.start)


def schedule_round(scenario: Scenario, number: int) -> Round:
    training, evaluation = scenario.training, scenario.evaluation
    if number <= training.rounds:
        slots = range((number - 1) * training.slots_per_round, number * training.slots_per_round)
        return Round(number, "train", training.replicas, slots, slots.start, 0)
    measured = max(1, round(evaluation.slots * evaluation.measured_share))
    return Round(
        number,
        "evaluate",
        evaluation.replicas,
        range(evaluation.slots),
        evaluation.slots - measured,
        training.rounds * training.slots_per_round,
    )


def scheduled_nodes(scenario: Scenario, round_: Round) -> list[int]:
    """The nodes that take part in a round. The evaluation comes after every join and departure."""
    number = round_.number if round_.phase == "train" else math.inf
    nodes = range(scenario.network.nodes)
    return [node for node in nodes if settings_of(scenario.nodes, node).is_present(number)]
