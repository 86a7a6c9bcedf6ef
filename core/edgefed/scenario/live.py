"""The [live] and [functions.NAME] sections: nodes that serve real requests (docs/live.md)."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from edgefed.base.settings import Settings

# What `edgefed live` sets unless the scenario does. With these, a credit is a second: a miss costs
# its measured time wherever it is computed, and a purchase its time on a link of 100 Mbit/s.
LIVE_DEFAULTS: dict[str, Any] = {
    "network.cache_bits": 8e8,
    "costs.time_weight": 1.0,
    "costs.energy_weight": 0.0,
    "market.compute_credits_per_cycle": 4e-10,  # one credit a second, at the default network.cpu_hz
    "market.share_credits_per_bit": 1e-8,
}


def _base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('it should be an address such as "http://127.0.0.1:9000".')
    if parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError("give the address with no query, fragment or password.")
    return url.rstrip("/")


def function_name(path_segment: str) -> str:
    """The function that a URL's first segment names. It is read as a scenario's keys are."""
    return path_segment.lower().replace("-", "_")


def _path_segment(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]{0,63}", name):
        raise ValueError("a function's name is part of a URL. Use letters, digits and _ only.")
    return name


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


FunctionName = Annotated[str, AfterValidator(_path_segment)]


class Function(Settings):
    """One kind of work that the nodes stand in front of."""

    upstream: Annotated[str, AfterValidator(_base_url)] | None = None
    python: str | None = None  # module:function
    version: Annotated[str, BeforeValidator(_number_as_text)] = "1"
    pure: bool = False  # no side effects, and one request always gives the same bytes
    offload: bool = False  # its inputs may be sent to neighbours
    share: bool = True  # its kept results may be bought
    ttl_s: float | None = Field(None, gt=0, le=1e9)
    family_segments: int = Field(1, ge=0, le=16)  # how much of the path names a task's family
    concurrency: int = Field(4, ge=1, le=1024)  # calls at once, at each node
    queue: int = Field(64, ge=0, le=100_000)  # calls that may wait for their turn
    timeout_s: float = Field(30.0, gt=0, le=1800)  # for a call, and again for its wait in the queue
    max_body_bytes: int = Field(2**20, ge=0, le=2**28)
    max_result_bytes: int = Field(2**24, ge=1, le=2**30)

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if (self.upstream is None) == (self.python is None):
            raise ValueError(
                'give either upstream = "http://HOST:PORT" or python = "module:function".'
            )
        if self.python is not None and ":" not in self.python:
            raise ValueError(f'write python as "module:function", not "{self.python}".')
        if self.offload and not self.pure:
            raise ValueError(
                "offload needs pure = true, because a call that a neighbour does not answer is "
                "made again here."
            )
        return self


class Live(Settings):
    host: str = Field("127.0.0.1", min_length=1)  # any other than loopback demands a token
    port: int = Field(0, ge=0, le=65_535)  # node 0's, and the rest count up; 0 picks free ones
    slot_s: float = Field(0.25, ge=0.01, le=60)
    link_delay_s: float = Field(0.0, ge=0, le=10)  # added to each round trip between nodes
    model: str | None = None  # a model.safetensors to start from
    request_log: bool = False
    places: int = Field(65_536, ge=64, le=2**22)  # tasks that a node remembers
    waiting_share: float = Field(0.05, gt=0, le=0.5)  # of the cache, for results not yet judged
    max_requests: int = Field(1024, ge=1, le=10**6)  # unanswered at one node
    peer_timeout_s: float = Field(0.5, gt=0, le=60)  # beyond the time that a purchase should take
    allowance: float = Field(20.0, gt=0, le=1e12)  # credits that a buyer may owe a seller unsigned
    allowance_refill_s: float = Field(3600.0, gt=0, le=1e9)
