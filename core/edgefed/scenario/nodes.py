"""The [nodes.N] sections: what sets one node apart from the rest."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Count, Name

_Names = Annotated[list[Name], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]


class NodeSettings(Settings):
    policy: Name | None = None
    agent: dict[str, Any] = Field(default_factory=dict)
    personal: list[str] | None = None  # in place of training.personal
    behaviour: _Names = Field(default_factory=list)
    behaviour_options: dict[str, Any] = Field(default_factory=dict)
    joins_round: Count | None = None  # its first round
    leaves_round: Count | None = None  # the first round without it; it may join again later
    slowness: float = Field(1.0, ge=1, le=1e6)  # rounds that one update takes it

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if self.joins_round is not None and self.joins_round == self.leaves_round:
            raise ValueError("joins_round and leaves_round are the same round. Change one.")
        if self.behaviour_options and not self.behaviour:
            raise ValueError("behaviour_options is set, but there is no behaviour. Name one.")
        return self

    def is_present(self, round_number: float) -> bool:
        joined = round_number >= (self.joins_round or 1)
        left = self.leaves_round is not None and round_number >= self.leaves_round
        if self.joins_round and self.leaves_round and self.leaves_round < self.joins_round:
            return joined or not left
        return joined and not left


def check_nodes(settings: dict[str, NodeSettings], nodes: int) -> None:
    if strangers := sorted(settings.keys() - map(str, range(nodes))):
        raise ValueError(
            f"there is no node '{strangers[0]}' for [nodes.{strangers[0]}]. "
            f"The nodes are numbered 0 to {nodes - 1}."
        )


_LIKE_THE_REST = NodeSettings()


def settings_of(settings: dict[str, NodeSettings], node: int) -> NodeSettings:
    return settings.get(str(node), _LIKE_THE_REST)
