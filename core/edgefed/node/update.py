"""What a node sends to the cloud after a round."""

from dataclasses import dataclass, field

from edgefed.base.storage import Arrays
from edgefed.node.measures import Tally


@dataclass
class Update:
    node: int
    weights: Arrays
    contribution: float
    samples: int
    tally: Tally = field(default_factory=Tally)
    extras: dict[str, float] = field(default_factory=dict)  # loss, time and traffic
    # After evaluation only:
    bought_from: list[int] = field(default_factory=list)
    cached_tasks: list[int] = field(default_factory=list)
