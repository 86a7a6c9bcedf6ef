"""The [daily], [flash] and [mobility] sections: how demand changes over time."""

from typing import Annotated

from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Share


class Daily(Settings):
    """Demand rises and falls as a cosine, with a peak at slot 0."""

    period_slots: int = Field(200, ge=2, le=10**7)
    trough_share: Share = 0.2  # of the peak's requests
    stagger_share: Share = 0.0  # of a period, over which the nodes' peaks are spread


class Flash(Settings):
    """For a while, a crowd asks for tasks that nobody has asked for before."""

    start_slot: int | None = Field(None, ge=0)  # by default, a quarter into the measured slots
    slots: Count = 40
    tasks: int = Field(30, ge=1, le=10**6)
    requests: int = Field(25, ge=1, le=100_000)  # for each of its nodes and slots
    nodes: list[Annotated[int, Field(ge=0)]] | None = Field(None, min_length=1)  # by default, all

    def check(self, nodes: int, evaluation_slots: int) -> None:
        if self.nodes and max(self.nodes) >= nodes:
            raise ValueError(f"flash.nodes may name only nodes 0 to {nodes - 1}.")
        if (self.start_slot or 0) >= evaluation_slots:
            raise ValueError(
                f"flash.start_slot is {self.start_slot:,}, but the evaluation's last slot is "
                f"{evaluation_slots - 1:,}. Lower it."
            )


class Mobility(Settings):
    """Users visit nodes near their own, and take their requests with them."""

    stay_slots: Count = 50
    away_share: float = Field(0.3, gt=0, le=1)  # of a user's stays
    reach: Count = 2  # a visit goes to one of this many nearest nodes
