"""The clients' port: who gets in, the limits on a request, and the answer's headers."""

import asyncio
import hmac
import ipaddress
import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from edgefed.market.messages import OUTCOME_NAMES
from edgefed.scenario import Scenario
from edgefed_node.live.answers import Answer, NoAnswerError, overloaded
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.tasks import TaskNamer, body_too_large, check_call
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.serving import read_at_most

_HIT = "edgefed; hit"
_MISS = "edgefed; fwd=miss"


class Front:
    def __init__(
        self,
        scenario: Scenario,
        resolver: Resolver,
        namer: TaskNamer,
        token: str | None,  # None on loopback
        pages: Mapping[str, Callable[[], web.Response]],  # the node's own, by path
    ) -> None:
        self._functions, self._max_requests = scenario.functions, scenario.live.max_requests
        self._resolver, self._namer, self._token, self._pages = resolver, namer, token, pages
        self._cache, self._table, self._totals = resolver.cache, resolver.table, resolver.totals
        self._waiting = 0

    async def handle(self, request: web.BaseRequest) -> web.Response:
        started_s = time.monotonic()
        try:
            self._admit(request)
            if page := self._pages.get(request.raw_path):
                return page()
            call = self._read_head(request)
            if request.body_exists:
                call = await self._with_body(call, request)
            task = self._namer.task(call)
            if held := self._cache.get(task):
                self._table.note_hit(call, held)
                took_s = time.monotonic() - started_s
                self._totals.count("hit", took_s, held.answer.compute_s)
                return _response(held.answer, _HIT)
            return await self._miss(call, task, started_s)
        except NoAnswerError as error:
            ending = "failed" if error.status in (502, 504) else "refused"
            self._totals.count(ending, time.monotonic() - started_s)
            headers = [*error.headers, ("Cache-Control", "no-store")]
            return web.Response(status=error.status, text=f"{error}\n", headers=headers)

    def _admit(self, request: web.BaseRequest) -> None:
        if self._token is None:
            # A web page can point its own name at loopback, but the browser then says so.
            if not _names_loopback(request.headers.get("Host", "")):
                raise NoAnswerError(403, "Address this node as localhost or 127.0.0.1.")
            return
        scheme, _, shown = request.headers.get("Authorization", "").partition(" ")
        matches = hmac.compare_digest(shown.encode(errors="replace"), self._token.encode())
        if scheme.lower() != "bearer" or not matches:
            cause = "Send the network's token, as Authorization: Bearer TOKEN."
            raise NoAnswerError(401, cause, [("WWW-Authenticate", "Bearer")])

    def _read_head(self, request: web.BaseRequest) -> Call:
        path, mark, query = request.raw_path.partition("?")
        name, _, rest = path[1:].partition("/")
        name = name.lower().replace("-", "_")  # as a scenario's keys are read
        if name not in self._functions:
            raise NoAnswerError(404, f"The functions are: {', '.join(self._functions)}.")
        method, header = "GET" if request.method == "HEAD" else request.method, request.headers.get
        target = f"/{rest}{mark}{query}"
        return Call(name, method, target, header("Content-Type", ""), header("Accept", ""))

    async def _with_body(self, call: Call, request: web.BaseRequest) -> Call:
        function = self._functions[call.function]
        check_call(call, function)
        if (request.content_length or 0) > function.max_body_bytes:
            raise body_too_large(function)
        self._take_a_turn()
        try:
            if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            async with asyncio.timeout(function.timeout_s):
                body = await read_at_most(request.content, function.max_body_bytes)
        except TimeoutError:
            raise NoAnswerError(408, "The body took longer than timeout_s to arrive.") from None
        except (ConnectionError, web.RequestPayloadError):
            raise NoAnswerError(400, "The body is broken.") from None
        finally:
            self._waiting -= 1
        if body is None:
            raise body_too_large(function)
        return msgspec.structs.replace(call, body=body)

    async def _miss(self, call: Call, task: bytes, started_s: float) -> web.Response:
        check_call(call, self._functions[call.function])  # a hit passed this when it was a miss
        self._take_a_turn()
        try:
            answer, outcome, _, collapsed = await self._resolver.resolve(call, task)
        finally:
            self._waiting -= 1
        how = OUTCOME_NAMES[outcome]
        ending = "failed" if answer.status >= 500 else how
        self._totals.count(ending, time.monotonic() - started_s, answer.compute_s)
        self._totals.collapsed += collapsed
        return _response(answer, f"{_MISS}; collapsed" if collapsed else f"{_MISS}; detail={how}")

    def _take_a_turn(self) -> None:
        if self._waiting >= self._max_requests:
            raise overloaded(f"{self._max_requests:,} requests are already waiting at this node.")
        self._waiting += 1


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=16)
def _names_loopback(host_header: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def _response(answer: Answer, cache_status: str) -> web.Response:
    headers = [*answer.headers, ("Cache-Status", cache_status)]
    if age_s := int(time.monotonic() - answer.born_s):
        headers.append(("Age", str(age_s)))
    return web.Response(status=answer.status, body=answer.body, headers=headers)
