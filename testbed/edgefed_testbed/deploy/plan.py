"""A chaos plan: which member meets which fault in which round, and when it is restored."""

import math
import re
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edgefed.base.errors import InputError
from edgefed.base.settings import Settings
from edgefed.scenario import Scenario
from edgefed_testbed.deploy.experiment import Experiment, FoldCase

SERVICES = ("cloud", "ledger")


class Fault(Settings):
    action: Annotated[Literal["kill", "pause", "disconnect"], FoldCase]
    member: Annotated[str, FoldCase]
    round: int = Field(ge=1)
    restore_round: int | None = None
    restore_after_s: float | None = Field(None, ge=0, le=86_400)

    @property
    def node(self) -> int | None:
        return None if self.member in SERVICES else int(self.member.removeprefix("node-"))

    @model_validator(mode="after")
    def _can_end(self) -> Self:
        if self.member not in SERVICES and not re.fullmatch(r"node-(0|[1-9]\d{0,3})", self.member):
            raise ValueError(f"{self.member!r:.80} is no member. Write cloud, ledger or node-N.")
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
        nodes, evaluation = scenario.network.nodes, scenario.training.rounds + 1
        for fault in self.faults:
            if (fault.node or 0) >= nodes:
                raise InputError(
                    f"{source}: there is no {fault.member}. The last node is node-{nodes - 1}."
                )
        if self.rounds[-1] > evaluation:
            raise InputError(
                f"{source}: there is no round {self.rounds[-1]}. The last is the evaluation, "
                f"round {evaluation}. Raise training.rounds, or move the fault."
            )
