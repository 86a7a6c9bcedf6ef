"""The kinds of value that several sections of a scenario share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from edgefed.scenario.limits import MAX_REPLICAS


def ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"{list(bounds)} runs backwards. Write [lowest, highest].")
    return bounds


def fold_case(name: Any) -> Any:
    return name.strip().lower() if isinstance(name, str) and ":" not in name else name


def unset_by(word: str) -> BeforeValidator:
    """TOML has no null, so a word takes a key that a preset or a sweep set back to no value."""
    return BeforeValidator(
        lambda value: None if isinstance(value, str) and fold_case(value) == word else value
    )


Positive = Annotated[float, Field(gt=0, le=1e18)]
NonNegative = Annotated[float, Field(ge=0, le=1e18)]
Count = Annotated[int, Field(ge=1, le=10**7)]
Users = Annotated[int, Field(ge=0, le=100_000)]
Replicas = Annotated[int, Field(ge=1, le=MAX_REPLICAS)]
Size = Annotated[float, Field(ge=1, le=1e11)]
SizeRange = Annotated[tuple[Size, Size], AfterValidator(ordered)]
Ratio = Annotated[float, Field(gt=0, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
_Spread = Annotated[float, Field(ge=1, le=1000)]
SpreadRange = Annotated[tuple[_Spread, _Spread], AfterValidator(ordered)]
Name = Annotated[str, BeforeValidator(fold_case)]
