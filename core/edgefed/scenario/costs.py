"""The [costs] section: what time, energy and radio links cost."""

from typing import TYPE_CHECKING

from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import NonNegative, Positive

if TYPE_CHECKING:
    import numpy as np


class Costs(Settings):
    time_weight: NonNegative = 0.5
    energy_weight: NonNegative = 0.1
    compute_power_w: NonNegative = 5.0
    transmit_power_w: Positive = 1.0
    bandwidth_hz: Positive = 1e8
    channel_gain_squared: Positive = 1e-6
    noise_w_per_hz: Positive = 1e-18
    round_trip_s: float = Field(0.0, ge=0, le=3600)  # of every purchase; the paper has none
    deadline_s: Positive = 2.0
    energy_limit_j: Positive = 10.0

    def is_late(self, delay_s: "np.ndarray", energy_j: "np.ndarray") -> "np.ndarray":
        return (delay_s > self.deadline_s) | (energy_j > self.energy_limit_j)

    @property
    def per_computing_s(self) -> float:
        return self.time_weight + self.energy_weight * self.compute_power_w

    @property
    def per_transfer_s(self) -> float:
        return self.time_weight + self.energy_weight * self.transmit_power_w
