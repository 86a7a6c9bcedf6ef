"""The [trace] section of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from edgefed.base.settings import Settings

Heading = str | Annotated[int, Field(ge=1)] | None


class TraceColumns(Settings):
    """A heading, a position in a file with no header, or "" to leave a column unused."""

    object: Heading = None
    time: Heading = None
    client: Heading = None
    node: Heading = None
    family: Heading = None
    size: Heading = None
    input_size: Heading = None
    cycles: Heading = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.object == "":
            raise ValueError("the object column cannot be left unused.")
        if len({type(heading) for heading in dict(self).values() if heading}) > 1:
            raise ValueError("give headings, or positions for a file with no header, not both.")
        return self


class Trace(Settings):
    path: str | None = Field(None, min_length=1)
    slot_requests: int = Field(175, ge=1, le=10**7)
    slot_s: float | None = Field(None, gt=0)  # cuts slots by time instead
    training_share: float = Field(0.6, gt=0, lt=1)
    time_format: str | None = None  # as for strptime
    time_unit_s: float | None = Field(None, gt=0, le=1e9)  # of times that are plain numbers
    size_unit: Annotated[
        Literal["bytes", "bits"] | None, BeforeValidator(lambda unit: unit and str(unit).lower())
    ] = None
    columns: TraceColumns = TraceColumns()

    @model_validator(mode="after")
    def _is_used(self) -> Self:
        defaults = {name: field.default for name, field in Trace.model_fields.items()}
        changed = [name for name, value in self if value != defaults[name]]
        if changed and self.path is None:
            raise ValueError(f"{changed[0]} is set, but there is no log. Set trace.path.")
        if {"slot_requests", "slot_s"} <= set(changed):
            raise ValueError("slot_requests and slot_s each say how to cut slots. Keep one.")
        return self

    def training_slots(self, slots: int) -> int:
        """How many of a log's first slots training may see. Neither part is ever empty."""
        return min(max(int(slots * self.training_share + 1e-9), 1), slots - 1)
