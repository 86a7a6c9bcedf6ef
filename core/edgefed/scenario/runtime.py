"""The [runtime] section: how a run's processes wait for each other."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, fold_case


class Runtime(Settings):
    """How the processes behave. Nothing here changes the result of a run without failures."""

    rounds: Annotated[Literal["resident", "stock"], BeforeValidator(fold_case)] = "resident"
    slot_deadline_s: float = Field(20.0, gt=0, le=3600)
    wait_s: float = Field(180.0, gt=0, le=86_400)
    quorum: Count | None = None
    pace_s: float = Field(0.0, ge=0, le=3600)

    @property
    def message_deadline_s(self) -> float:
        """For a node to act on a Flower message. In stock rounds it must first start a process."""
        return self.wait_s if self.rounds == "stock" else self.slot_deadline_s
