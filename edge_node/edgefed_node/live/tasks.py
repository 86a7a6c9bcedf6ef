"""Naming requests: equal requests are one task, and only the nodes can tell what a task is."""

import hmac
import re
from collections.abc import Mapping

import msgspec

from edgefed.scenario.live import Function
from edgefed_node.live.answers import NoAnswerError
from edgefed_protocol.live.calls import Call, Headers

_MAX_FIELD_BYTES = 8192
_TARGET = re.compile(r'/[!"$-~]*')  # visible ASCII but for "#"
_HEADER_VALUE = re.compile(r"[\t -~]*")
_PARENT_SEGMENT = re.compile(r"[/\\]\.\.([/\\;]|$)")


class TaskNamer:
    def __init__(self, key: bytes, functions: Mapping[str, Function]) -> None:
        self._key, self._functions = key, functions
        self._begun = {
            name: hmac.new(key, f"task\n{name}\n{function.version!r}\n".encode(), "sha256")
            for name, function in functions.items()
        }

    def task(self, call: Call) -> bytes:
        # HTTP allows no line break in any of these fields, so no two calls give the same text.
        text = f"{call.method}\n{call.target}\n{call.content_type}\n{call.accept}\n"
        digest = self._begun[call.function].copy()
        digest.update(text.encode() + call.body)
        return digest.digest()

    def family(self, call: Call) -> bytes:
        segments = call.path.split("/")[1 : 1 + self._functions[call.function].family_segments]
        text = "/".join([f"family\n{call.function}", *segments])
        return hmac.digest(self._key, text.encode(), "sha256")[:8]

    def result_hash(self, headers: Headers, body: bytes) -> bytes:
        """Keyed, because it goes into the ledger, where a plain hash would give a result away."""
        digest = hmac.new(self._key, b"result\n" + msgspec.msgpack.encode(headers), "sha256")
        digest.update(body)
        return digest.digest()


def check_call(call: Call, function: Function) -> None:
    """Raise unless the function may be given this call, whether a client or a neighbour sent it."""
    if call.method not in (("GET", "POST") if function.pure else ("GET",)):
        allowed = "GET, HEAD, POST" if function.pure else "GET, HEAD"
        cause = f"This function takes {allowed}. Only a pure function takes POST."
        raise NoAnswerError(405, cause, [("Allow", allowed)])
    if len(call.target) > _MAX_FIELD_BYTES:
        raise NoAnswerError(414, f"The path and query are over {_MAX_FIELD_BYTES:,} bytes.")
    if len(call.content_type) + len(call.accept) > _MAX_FIELD_BYTES:
        raise NoAnswerError(431, f"Content-Type and Accept are over {_MAX_FIELD_BYTES:,} bytes.")
    if not _TARGET.fullmatch(call.target):
        raise NoAnswerError(400, "Percent-encode the path and the query.")
    if _PARENT_SEGMENT.search(call.path):
        raise NoAnswerError(400, "The path may not have a '..' segment.")
    if not _HEADER_VALUE.fullmatch(call.content_type + call.accept):
        raise NoAnswerError(400, "Content-Type and Accept must be ASCII.")
    if len(call.body) > function.max_body_bytes:
        raise body_too_large(function)


def body_too_large(function: Function) -> NoAnswerError:
    limit_bytes = function.max_body_bytes
    return NoAnswerError(413, f"The body is over max_body_bytes, which is {limit_bytes:,}.")
