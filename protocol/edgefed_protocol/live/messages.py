"""The messages of live members, as MessagePack. Decoding one checks its types and ranges."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from edgefed.contracts import FULL_Q
from edgefed_protocol.live.calls import Call, Headers
from edgefed_protocol.live.totals import Totals

# What a node serves to its neighbours, and the cloud to the nodes. A change raises the version.
ORDER_PATH, STATEMENT_PATH = "/v1/order", "/v1/statement"
STREAM_PATH, HAND_IN_PATH = "/v1/stream", "/v1/hand-in"
MAX_STREAM_MESSAGE_BYTES = 64 * 2**20
HEARTBEAT_S = 4.0  # a member that was cut off closes nothing, so only pings reveal it

Task = Annotated[bytes, Meta(min_length=32, max_length=32)]
Count = Annotated[int, Meta(ge=0, lt=2**62)]
Seconds = Annotated[float, Meta(ge=0, le=2**32)]
CallSeconds = Annotated[float, Meta(ge=0, le=7200)]

encode = msgspec.msgpack.Encoder().encode


# From node to node.


class Order(Struct, array_like=True):
    task: Task
    max_price_micro: Count
    max_cycles: Count = 0  # the most computing that the buyer pays for; 0 buys only a held result
    distrusted: list[int] = []  # nodes whose results the buyer will not take
    call: Call | None = None  # given only to offload


class Delivery(Struct, array_like=True):
    headers: Headers
    body: bytes
    compute_s: CallSeconds
    # Spans and not dates, so that a lifetime does not depend on the nodes' clocks agreeing.
    age_s: Seconds
    fresh_s: Seconds | None  # None if it never expires
    note: bytes  # the seller's bill
    provenance: bytes


# From a node to its neighbours, through the cloud.


class Load(Struct, array_like=True):
    calls: Count  # running or queued
    mean_s: CallSeconds

    def wait_s(self, concurrency: int, more_calls: int = 0) -> float:
        """How long a new call would wait for its turn, behind these calls and some more."""
        return max(self.calls + more_calls + 1 - concurrency, 0) * self.mean_s / concurrency


class Offer(Struct, array_like=True, gc=False):
    result_bits: Annotated[int, Meta(ge=0, le=2**34)]
    compute_s: CallSeconds


class Report(Struct, tag=True):
    """One slot at one node."""

    port: Annotated[int, Meta(ge=1, le=65_535)]  # where it takes orders
    whole: bool  # `added` lists all that it sells, and replaces what was known
    added: dict[Task, Offer]
    dropped: list[Task]
    wanted: list[Task]  # asked for, and not held
    interest: dict[Task, Annotated[int, Meta(ge=0, le=FULL_Q)]]  # the contract's q, where not 0
    computing: set[Task]
    loads: dict[str, Load]  # by function


class News(Struct, tag=True):
    node: int
    host: str  # as the cloud sees it
    report: Report


class Gone(Struct, tag=True):
    node: int


class ReportEverything(Struct, tag=True):
    """A neighbour has just connected, and knows nothing of this node's cache."""


# Between a node and the cloud.


class Standing(Struct, tag=True):
    totals: Totals
    round_trip_s: Seconds  # to its average neighbour
    cut_off: list[Count]  # the nodes whose results it no longer takes


class RoundEnds(Struct, tag=True):
    number: int


class Trained(Struct, tag=True):
    number: int
    weights: bytes  # safetensors
    contribution: float
    samples: Count


class Model(Struct, tag=True):
    number: int  # of the round that starts from it
    weights: bytes
    config: dict[str, Any]  # from the aggregation rule, for the policy


ToCloud = Report | Standing | Trained
ToNode = News | Gone | ReportEverything | RoundEnds | Model
