"""The [training] and [evaluation] sections."""

from typing import Annotated

from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Name, Replicas, unset_by


class Training(Settings):
    rounds: int = Field(30, ge=0, le=10**6)
    slots_per_round: Count = 20
    replicas: Replicas = 8
    aggregation: Name = "contribution"
    participants: Annotated[Count | None, unset_by("all")] = None
    weight_cap_shares: float = Field(3.0, ge=1)


class Evaluation(Settings):
    replicas: Replicas = 4
    slots: Count = 400
    measured_share: float = Field(0.5, gt=0, le=1)
