"""The access layer's settings. Scenarios load this module, so it imports nothing heavy."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from edgefed.base.settings import Settings

MAX_DEVICES = 64
MAX_TABULATED_DEVICES = 8

# Within these, no product of a device's numbers overflows.
SMALLEST, LARGEST = 1e-30, 1e30

Interference = Literal["sic", "sic_all", "total", "oma"]
SolverMethod = Literal["auto", "exact", "learned", "scip"]
DeviceMethod = Literal[
    "exact",
    "learned",
    "scip",
    "mtfnn",
    "bla",
    "saq",
    "epsilon-greedy",
    "bla-paper",
    "bla-reset",
    "saq-paper",
    "all-local",
    "all-offload",
]

Positive = Annotated[float, Field(gt=0, le=LARGEST)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
_folded = BeforeValidator(lambda name: name.strip().lower() if isinstance(name, str) else name)


class Constants(Settings):
    """What the devices of a group share. The defaults are the multi-task paper's."""

    bandwidth_hz: Positive = 1e6
    noise_w: Positive = 7.9e-13
    kappa: NonNegative = 1e-28
    server_hz: Positive = 2.5e9
    tx_power_w: Positive = 0.3
    idle_power_w: NonNegative = 0.1
    interference: Annotated[Interference, _folded] = "sic"


class Access(Settings):
    """A scenario's [access] section: the devices of each node's users, and how they choose."""

    method: Annotated[DeviceMethod, _folded] = "exact"
    group_size: int = Field(5, ge=1, le=MAX_DEVICES)
    device_hz: Positive = 5e8
    cell_side_m: float = Field(200.0, gt=0, le=1e5)
    bandwidth_hz: Positive = 1e8  # for each group
    noise_w: Positive = 4e-13
    kappa: NonNegative = 1e-28
    tx_power_w: Positive = 0.2
    idle_power_w: NonNegative = 0.1
    interference: Annotated[Interference, _folded] = "sic"

    @model_validator(mode="after")
    def _method_fits_the_groups(self) -> Self:
        if self.method in ("mtfnn", "saq", "saq-paper") and self.group_size > MAX_TABULATED_DEVICES:
            raise ValueError(
                f"{self.method} has an output for each of a group's 2^N decisions, so group_size "
                f"can be at most {MAX_TABULATED_DEVICES}. Lower it, or use exact, learned or bla."
            )
        return self
