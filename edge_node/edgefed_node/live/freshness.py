"""Which answers may be reused and for how long: RFC 9111, for a shared cache."""

import math
import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from edgefed.scenario.live import Function
from edgefed_protocol.live.calls import Headers

_PRIVATE_DIRECTIVES = {"no-store", "no-cache", "private"}
_TASK_HEADERS = {"accept", "content-type"}
# Those that describe one connection (RFC 9110, section 7.6.1), and those that the node writes.
_NOT_FORWARDED = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-connection", "te", "trailer"),
    *("transfer-encoding", "upgrade", "age", "cache-status", "content-length", "date"),
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_MAX_SECONDS = 2**31  # section 1.2.2


class Freshness(NamedTuple):
    age_s: float
    fresh_s: float  # how much longer it may be reused; −inf if it never may


def freshness(status: int, headers: Headers, function: Function, took_s: float) -> Freshness:
    """Of an answer that has just arrived, `took_s` after it was asked for."""
    age_s = max(map(_seconds, _items(headers, "age")), default=0.0)
    if status != 200 or is_private(headers):
        return Freshness(age_s, -math.inf)
    return Freshness(age_s, longest_life_s(headers, function, age_s + took_s))  # section 4.2.3


def longest_life_s(headers: Headers, function: Function, age_s: float = 0.0) -> float:
    """The shorter of `ttl_s` and what is left of the lifetime that the headers state."""
    limits_s = [] if function.ttl_s is None else [function.ttl_s]
    if (lifetime_s := _stated_lifetime_s(headers)) is not None:
        limits_s.append(lifetime_s - age_s)
    return min(limits_s, default=math.inf if function.pure else -math.inf)


def is_private(headers: Headers) -> bool:
    """Whether the answer is for the one client that caused it."""
    directives = {item.partition("=")[0].strip() for item in _items(headers, "cache-control")}
    return bool(
        directives & _PRIVATE_DIRECTIVES
        or "no-cache" in _items(headers, "pragma")
        or _values(headers, "set-cookie")
        or set(_items(headers, "vary")) - _TASK_HEADERS
    )


def forwarded(headers: Headers) -> Headers:
    """The headers that go on to a client. A malformed one could not be written, and is left out."""
    dropped = _NOT_FORWARDED.union(_items(headers, "connection"))
    return [
        (name, value)
        for name, value in headers
        if name.lower() not in dropped and _HEADER_NAME.fullmatch(name) and value.isprintable()
    ]


def _stated_lifetime_s(headers: Headers) -> float | None:
    """Section 4.2.1. A value that cannot be read means that the answer is already stale."""
    directives = [item.partition("=") for item in _items(headers, "cache-control")]
    for wanted in ("s-maxage", "max-age"):
        if values := [value for name, _, value in directives if name.strip() == wanted]:
            return min(map(_seconds, values))
    if not (expires := _values(headers, "expires")):
        return None
    sent_s = _unix_time_s("".join(_values(headers, "date")[:1])) or time.time()
    return min(map(_unix_time_s, expires)) - sent_s


def _values(headers: Headers, wanted: str) -> list[str]:
    return [value for name, value in headers if name.lower() == wanted]


def _items(headers: Headers, wanted: str) -> list[str]:
    """The members of a header that is a list, in lower case."""
    items = ",".join(_values(headers, wanted)).lower().split(",")
    return [item.strip() for item in items if item.strip()]


def _seconds(text: str) -> float:
    digits = text.strip('" ')
    return min(float(digits), _MAX_SECONDS) if digits.isdecimal() else 0.0


def _unix_time_s(date: str) -> float:
    parts = parsedate_tz(date)
    return mktime_tz(parts) if parts and 1970 <= parts[0] <= 9999 else 0.0
