"""The [tasks] section: what users can ask for."""

from typing import Annotated

from pydantic import AfterValidator, Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Name, Ratio, SizeRange, ordered, unset_by
from edgefed.scenario.limits import MAX_KINDS


class Tasks(Settings):
    workload: Name = "zipf"  # a trace.path takes its place
    kinds: int = Field(50, ge=1, le=MAX_KINDS)
    input_bits: SizeRange = (30e6, 50e6)
    result_bits: SizeRange = (300e3, 500e3)
    cycles_per_bit: Annotated[tuple[Ratio, Ratio], AfterValidator(ordered)] = (5.0, 15.0)
    zipf_plateau: float = Field(-0.95, gt=-1, le=1e9)
    zipf_skew: float = Field(0.5, ge=0, le=10)
    drift_every_slots: Annotated[Count | None, unset_by("never")] = None
    drift_share: float = Field(0.2, ge=0, le=1)
