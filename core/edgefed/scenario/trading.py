"""The [market] section: prices and credit."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Name, NonNegative, fold_case, unset_by


class Trading(Settings):
    contract: Name = "paper"
    share_credits_per_bit: NonNegative = 1e-7
    compute_credits_per_cycle: NonNegative = 5e-10
    credit_limit: Annotated[float | None, unset_by("none")] = Field(None, ge=0, le=1e12)
    refusing: list[Annotated[int, Field(ge=0)]] = Field(default_factory=list)
    # Slots in which a node may fail to pay or to deliver before it is shut out of the market.
    allowance_slots: Annotated[
        Annotated[int, Field(ge=0)] | Literal["unlimited"], BeforeValidator(fold_case)
    ] = 3
    first_ban_slots: Count = 100

    @property
    def credit_limit_micro(self) -> int | None:
        return None if self.credit_limit is None else round(self.credit_limit * 1e6)
