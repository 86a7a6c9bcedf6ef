"""The [trace] section of a scenario."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from edgefed.base.settings import Settings
from edgefed.scenario.fields import fold_case

Heading = str | Annotated[int, Field(ge=1)] | None

Format = Literal["apache", "w3c", "squid", "oraclegeneral", "table"]

_FORMAT_ALIASES = dict.fromkeys(["nginx", "common", "combined"], "apache")
_FORMAT_ALIASES |= dict.fromkeys(["iis", "cloudfront"], "w3c") | {"csv": "table"}


def _format_name(name: Any) -> Any:
    return _FORMAT_ALIASES.get(fold_case(name), fold_case(name)) if isinstance(name, str) else name


def _filters(given: Any, prefix: str = "") -> Any:
    """Lists of text by heading. A nested key such as request.method arrives as nested sections."""
    if not isinstance(given, dict):
        return given
    filters: dict[str, list[str]] = {}
    for key, values in given.items():
        if isinstance(values, dict):
            filters |= _filters(values, f"{prefix}{key}.")
        else:
            values = values if isinstance(values, list) else [values]
            filters[f"{prefix}{key}"] = [str(value).strip() for value in values]
    return filters


class TraceColumns(Settings):
    """A heading, a position in a file with no header, or "" to leave a column unused."""

    object: Heading = None
    time: Heading = None
    client: Heading = None
    node: Heading = None
    family: Heading = None
    count: Heading = None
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
    format: Annotated[Format | None, BeforeValidator(_format_name)] = None  # or by its signature
    encoding: Annotated[Literal["utf-8", "latin-1"], BeforeValidator(fold_case)] = "utf-8"
    skip_malformed: bool = False
    filter: Annotated[
        dict[str, Annotated[list[str], Field(min_length=1)]], BeforeValidator(_filters)
    ] = Field(default_factory=dict)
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
        defaults = dict(Trace.model_construct())
        changed = [name for name, value in self if value != defaults[name]]
        if changed and self.path is None:
            raise ValueError(f"{changed[0]} is set, but there is no log. Set trace.path.")
        if {"slot_requests", "slot_s"} <= set(changed):
            raise ValueError("slot_requests and slot_s each say how to cut slots. Keep one.")
        return self

    def training_slots(self, slots: int) -> int:
        """How many of a log's first slots training may see. Neither part is ever empty."""
        return min(max(int(slots * self.training_share + 1e-9), 1), slots - 1)
