"""What a node sends to the cloud after a round."""

from dataclasses import dataclass, field

from edgefed.base.storage import Arrays
from edgefed.node.measures import Tally


@dataclass
class Update:
    node: int
    weights: Arrays
    contribution: float  # as the node reports it (Eqs. 28 and 29)
    samples: int  # requested kinds, as the node reports them
    tally: Tally = field(default_factory=Tally)
    extras: dict[str, float] = field(default_factory=dict)  # loss, time and traffic
    cached_tasks: list[int] = field(default_factory=list)  # after the evaluation only
    # Filled in by the cloud:
    samples_seen: int = 0  # requested kinds in the orders that the broker saw
    staleness: int = 0  # aggregations since the model that it started from
