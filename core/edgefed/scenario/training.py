"""The [training] and [evaluation] sections."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Name, Replicas, fold_case, unset_by


class Training(Settings):
    rounds: int = Field(30, ge=0, le=10**6)
    slots_per_round: Count = 20
    replicas: Replicas = 8
    aggregation: Name = "verified"
    participants: Annotated[Count | None, unset_by("all")] = None
    selection: Annotated[Literal["random", "first"], BeforeValidator(fold_case)] = "random"
    weight_cap_shares: float = Field(3.0, ge=1)
    personal: list[str] = Field(default_factory=list)  # patterns of weights that nodes keep
    buffer: Count = 1  # updates that must be waiting before they are aggregated
    staleness_exponent: float = Field(0.5, ge=0, le=10)
    max_staleness: Annotated[int | None, unset_by("none")] = Field(None, ge=0)


class Evaluation(Settings):
    replicas: Replicas = 4
    slots: Count = 400
    measured_share: float = Field(0.5, gt=0, le=1)
