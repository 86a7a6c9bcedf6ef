"""The [nodes.N] sections: what sets one node apart from the rest."""

from typing import Any

from pydantic import Field

from edgefed.base.settings import Settings
from edgefed.scenario.fields import Name


class NodeSettings(Settings):
    policy: Name | None = None
    agent: dict[str, Any] = Field(default_factory=dict)


def check_nodes(settings: dict[str, NodeSettings], nodes: int) -> None:
    if strangers := sorted(settings.keys() - map(str, range(nodes))):
        raise ValueError(
            f"there is no node '{strangers[0]}' for [nodes.{strangers[0]}]. "
            f"The nodes are numbered 0 to {nodes - 1}."
        )
