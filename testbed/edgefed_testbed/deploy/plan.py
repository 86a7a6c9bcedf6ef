"""A chaos plan: which member meets which fault in which round, and when it is restored."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from edgefed.base.errors import InputError
from edgefed.base.settings import Settings, read_toml, validate
from edgefed.scenario import Scenario
from edgefed_testbed.deploy.experiment import Experiment, FoldCase

SERVICES = ("cloud", "ledger")


class _Fault(Settings):
    action: Annotated[Literal["kill", "pause", "disconnect"], FoldCase]
    member: Annotated[str, FoldCase]

    @property
    def node(self) -> int | None:
        return None if self.member in SERVICES else int(self.member.removeprefix("node-"))

    @model_validator(mode="after")
    def _names_a_member(self) -> Self:
        if self.member not in SERVICES and not re.fullmatch(r"node-(0|[1-9]\d{0,3})", self.member):
            raise ValueError(f"{self.member!r:.80} is no member. Write cloud, ledger or node-N.")
        return self


class Fault(_Fault):
    round: int = Field(ge=1)
    restore_round: int | None = None
    restore_after_s: float | None = Field(None, ge=0, le=86_400)

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.restore_round is not None and self.restore_after_s is not None:
            raise ValueError("give restore_round or restore_after_s, not both.")
        if self.restore_round is not None and self.restore_round <= self.round:
            raise ValueError(f"restore_round must come after round {self.round}.")
        if self.member in SERVICES and self.restore_after_s is None:
            raise ValueError(f"no round ends without the {self.member}. Give restore_after_s.")
        return self


class Plan(Experiment):
    faults: list[Fault] = Field(min_length=1, max_length=1000)

    @property
    def rounds(self) -> list[int]:
        """The rounds in which something is to be done."""
        rounds = (number for f in self.faults for number in (f.round, f.restore_round) if number)
        return sorted(dict.fromkeys(rounds))

    @model_validator(mode="after")
    def _one_fault_at_a_time(self) -> Self:
        for first, second in pairwise(sorted(self.faults, key=lambda f: (f.member, f.round))):
            timed = first.restore_after_s is not None
            free_from = first.round + 1 if timed else first.restore_round or math.inf
            if first.member == second.member and second.round < free_from:
                raise ValueError(
                    f"{first.member} is still down in round {second.round}, from its fault in "
                    f"round {first.round}. Restore it first."
                )
        return self

    def check_against(self, scenario: Scenario, source: str) -> None:
        _check_nodes(self.faults, scenario, source)
        evaluation = scenario.training.rounds + 1
        if self.rounds[-1] > evaluation:
            raise InputError(
                f"{source}: there is no round {self.rounds[-1]}. The last is the evaluation, "
                f"round {evaluation}. Raise training.rounds, or move the fault."
            )


class LiveFault(_Fault):
    at_s: float = Field(ge=0)  # from the first request
    restore_after_s: float = Field(ge=0)

    @property
    def end_s(self) -> float:
        return self.at_s + self.restore_after_s


class LivePlan(Experiment):
    """Live nodes have no rounds that all wait for, so their faults go by the clock."""

    seconds: float = Field(gt=0, le=86_400)  # of load
    log: str | None = None  # the requests to send. Default: the example's visitors
    rate_per_s: float = Field(100.0, gt=0, le=1e5)  # of the log's requests
    faults: list[LiveFault] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _faults_fit(self) -> Self:
        if late := [fault.member for fault in self.faults if fault.end_s >= self.seconds]:
            raise ValueError(f"{late[0]} is not restored before the load ends. Raise seconds.")
        for first, second in pairwise(sorted(self.faults, key=lambda f: (f.member, f.at_s))):
            if first.member == second.member and second.at_s <= first.end_s:
                raise ValueError(f"{first.member} is still down at {second.at_s:g} s.")
        if self.log is None and "rate_per_s" in self.model_fields_set:
            raise ValueError("rate_per_s is the rate of a log's requests. Give a log too.")
        return self

    def check_against(self, scenario: Scenario, source: str) -> None:
        _check_nodes(self.faults, scenario, source)


class _Subject(Experiment, extra="ignore"):
    """Just enough of a plan to tell which kind it is."""


def load_plan(file: Path) -> tuple[Plan | LivePlan, Scenario]:
    document = read_toml(file)
    scenario = validate(_Subject, document, str(file)).load_scenario(file)
    kind: Any = LivePlan if scenario.functions else Plan
    plan = validate(kind, document, str(file))
    plan.check_against(scenario, str(file))
    return plan, scenario


def _check_nodes(faults: Sequence[_Fault], scenario: Scenario, source: str) -> None:
    nodes = scenario.network.nodes
    for fault in faults:
        if (fault.node or 0) >= nodes:
            raise InputError(
                f"{source}: there is no {fault.member}. The last node is node-{nodes - 1}."
            )
