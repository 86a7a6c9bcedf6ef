"""What a request ends with: a function's answer, or the node's own error."""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from edgefed_protocol.live.calls import Headers
from edgefed_protocol.live.http_server import header_lines

HEADER_ROOM_BYTES = 2**16  # what a message may hold beside a body or a result
_RETRY_AFTER_S = 1
_UNKNOWN_TYPE = "Content-Type", "application/octet-stream"  # or a browser might guess HTML


@dataclass(slots=True, eq=False)
class Answer:
    status: int
    headers: Headers
    body: bytes
    compute_s: float  # how long its function took
    origin: int  # the node that computed it
    born_s: float  # when its age was zero, on this node's monotonic clock
    expires_s: float  # on the same clock; −inf for an answer that only its own client may see
    # Made when it is first sold, and passed on unchanged by every node that sells it again:
    result_hash: bytes = b""
    provenance: bytes = b""  # the origin's signature
    size_bytes: int = field(init=False)
    header_lines: bytes = field(init=False)  # as they are sent to every client

    def __post_init__(self) -> None:
        headers = self.headers
        self.size_bytes = len(self.body) + sum(len(name) + len(value) for name, value in headers)
        if self.body and "content-type" not in [name.lower() for name, _ in headers]:
            headers = [*headers, _UNKNOWN_TYPE]
        self.header_lines = header_lines(headers)

    @property
    def reusable(self) -> bool:
        """Whether it may be kept, sold or given to a waiting client, as of now."""
        return time.monotonic() < self.expires_s

    @property
    def lives_forever(self) -> bool:
        return self.expires_s == math.inf

    @property
    def size_bits(self) -> int:
        return 8 * max(self.size_bytes, 1)

    def agrees_with(self, other: "Answer") -> bool:
        """In the body and how to read it. Other headers, such as Server, differ between sites."""
        return (self.body, self._body_headers) == (other.body, other._body_headers)

    @property
    def _body_headers(self) -> list[str]:
        wanted = "content-type", "content-encoding"
        return sorted(value for name, value in self.headers if name.lower() in wanted)


class Served(NamedTuple):
    answer: Answer
    outcome: int  # HIT, SHARED, JOINED, OFFLOADED or COMPUTED
    price_micro: int = 0
    collapsed: bool = False  # it waited for an equal request, whose outcome this is


class NoAnswerError(Exception):
    """The node answers this request itself, with an HTTP error and its cause."""

    def __init__(self, status: int, cause: str, headers: Headers | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers or []


def overloaded(cause: str) -> NoAnswerError:
    return NoAnswerError(503, cause, [("Retry-After", str(_RETRY_AFTER_S))])


def too_large(limit_bytes: int) -> NoAnswerError:
    return NoAnswerError(502, f"The result is over max_result_bytes, which is {limit_bytes:,}.")
