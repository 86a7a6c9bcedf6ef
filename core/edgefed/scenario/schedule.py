"""The rounds of a run: training in equal rounds, then one round of evaluation."""

from typing import Literal, NamedTuple

from edgefed.scenario import Scenario

Phase = Literal["train", "evaluate"]


class Round(NamedTuple):
    number: int  # from 1
    phase: Phase
    replicas: int
    slots: range  # counted from the start of the phase
    first_measured_slot: int
    slots_before_phase: int  # the ledger counts slots from the start of the run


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
