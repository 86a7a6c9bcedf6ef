"""The [network] section: the nodes, their users and who may buy from whom."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from edgefed.base.settings import Settings
from edgefed.scenario.fields import NonNegative, Positive, Users, unset_by
from edgefed.scenario.limits import MAX_NEIGHBOURS, MAX_NODES


class Network(Settings):
    nodes: int = Field(7, ge=1, le=MAX_NODES)
    users: Users | list[Users] = 25
    cpu_hz: Positive | list[Positive] = 2.5e9
    cache_bits: NonNegative | list[NonNegative] = 6e6
    cache_share: Annotated[float | None, unset_by("none")] = Field(None, ge=0, le=1)
    neighbours: Annotated[int | None, unset_by("all")] = Field(None, ge=0, le=MAX_NEIGHBOURS)
    side_m: Positive = 1000.0
    min_distance_m: Positive = 50.0
    sites: str | None = None

    def users_of(self, node: int) -> int:
        return self.users[node] if isinstance(self.users, list) else self.users

    def cache_bits_for(self, catalogue_bits: int) -> float | list[float]:
        return self.cache_bits if self.cache_share is None else self.cache_share * catalogue_bits

    @model_validator(mode="after")
    def _fits_the_nodes(self) -> Self:
        for key in ("users", "cpu_hz", "cache_bits"):
            values = getattr(self, key)
            if isinstance(values, list) and len(values) != self.nodes:
                raise ValueError(
                    f"{key} lists {len(values)} values for {self.nodes} nodes. "
                    "Give one for each node, or a single number for all."
                )
        if self.neighbours is None and self.nodes > MAX_NEIGHBOURS + 1:
            raise ValueError(
                f"a node can have at most {MAX_NEIGHBOURS} neighbours, so {self.nodes} nodes "
                "cannot all trade with each other. Set network.neighbours, say to 6."
            )
        return self
