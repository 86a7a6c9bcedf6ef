"""The clients' port: who gets in, the limits on a request, and the answer's headers."""

import hmac
import ipaddress
import time
from collections.abc import Callable, Coroutine, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec

from edgefed.market.messages import OUTCOME_NAMES
from edgefed.scenario import Scenario
from edgefed.scenario.live import function_name
from edgefed_node.live.answers import Answer, NoAnswerError, overloaded
from edgefed_node.live.cache import Held
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.tasks import TaskNamer, body_too_large, check_call
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.http_server import Request, Response, text_response


class Front:
    def __init__(
        self,
        scenario: Scenario,
        resolver: Resolver,
        namer: TaskNamer,
        token: str | None,  # None on loopback
        pages: Mapping[str, Callable[[], Response]],  # the node's own, by path
    ) -> None:
        self._functions, self._max_requests = scenario.functions, scenario.live.max_requests
        self._resolver, self._namer, self._token, self._pages = resolver, namer, token, pages
        self._cache, self._table, self._totals = resolver.cache, resolver.table, resolver.totals
        self._waiting = 0

    def handle(self, request: Request) -> Response | Coroutine[Any, Any, Response]:
        started_s = time.monotonic()
        try:
            self._admit(request)
            if page := self._pages.get(request.target):
                return page()
            call = self._read_head(request)
        except NoAnswerError as error:
            return self._no_answer(error, started_s)
        if request.has_body:
            return self._handle_body(call, request, started_s)
        return self._answer(call, started_s)

    def _admit(self, request: Request) -> None:
        if self._token is None:
            # A web page can point its own name at loopback, but the browser then says so.
            if not _names_loopback(request.header(b"host")):
                raise NoAnswerError(403, "Address this node as localhost or 127.0.0.1.")
            return
        scheme, _, shown = request.header(b"authorization").partition(" ")
        matches = hmac.compare_digest(shown.encode(), self._token.encode())
        if scheme.lower() != "bearer" or not matches:
            cause = "Send the network's token, as Authorization: Bearer TOKEN."
            raise NoAnswerError(401, cause, [("WWW-Authenticate", "Bearer")])

    def _read_head(self, request: Request) -> Call:
        path, mark, query = request.target.partition("?")
        segment, _, rest = path[1:].partition("/")
        name = function_name(segment)
        if name not in self._functions:
            raise NoAnswerError(404, f"The functions are: {', '.join(self._functions)}.")
        method = "GET" if request.method == "HEAD" else request.method
        target, header = f"/{rest}{mark}{query}", request.header
        return Call(name, method, target, header(b"content-type"), header(b"accept"))

    async def _handle_body(self, call: Call, request: Request, started_s: float) -> Response:
        try:
            call = msgspec.structs.replace(call, body=await self._read_body(call, request))
        except NoAnswerError as error:
            return self._no_answer(error, started_s)
        response = self._answer(call, started_s)
        return response if isinstance(response, Response) else await response

    async def _read_body(self, call: Call, request: Request) -> bytes:
        function = self._functions[call.function]
        check_call(call, function)
        self._take_a_turn()
        try:
            body = await request.read(function.max_body_bytes, function.timeout_s)
        except TimeoutError:
            raise NoAnswerError(408, "The body took longer than timeout_s to arrive.") from None
        except ConnectionError:
            raise NoAnswerError(400, "The body is broken.") from None
        finally:
            self._waiting -= 1
        if body is None:
            raise body_too_large(function)
        return body

    def _answer(self, call: Call, started_s: float) -> Response | Coroutine[Any, Any, Response]:
        task = self._namer.task(call)
        if held := self._cache.get(task):
            return self._hit(call, held, started_s)
        return self._miss(call, task, started_s)

    def _hit(self, call: Call, held: Held, started_s: float) -> Response:
        self._table.note_hit(call, held)
        self._totals.count("hit", time.monotonic() - started_s, held.answer.compute_s)
        return _response(held.answer, "hit")

    async def _miss(self, call: Call, task: bytes, started_s: float) -> Response:
        if held := self._cache.get(task):  # it came while this coroutine waited to start
            return self._hit(call, held, started_s)
        try:
            check_call(call, self._functions[call.function])  # a hit passed this as a miss
            self._take_a_turn()
            try:
                answer, outcome, _, collapsed = await self._resolver.resolve(call, task)
            finally:
                self._waiting -= 1
        except NoAnswerError as error:
            return self._no_answer(error, started_s)
        how = OUTCOME_NAMES[outcome]
        ending = "failed" if answer.status >= 500 else how
        self._totals.count(ending, time.monotonic() - started_s, answer.compute_s)
        self._totals.collapsed += collapsed
        return _response(answer, "fwd=miss; collapsed" if collapsed else f"fwd=miss; detail={how}")

    def _no_answer(self, error: NoAnswerError, started_s: float) -> Response:
        ending = "failed" if error.status in (502, 504) else "refused"
        self._totals.count(ending, time.monotonic() - started_s)
        headers = [*error.headers, ("Cache-Control", "no-store")]
        return text_response(error.status, str(error), headers)

    def _take_a_turn(self) -> None:
        """Count one more request as waiting, or refuse it."""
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


def _response(answer: Answer, cache_status: str) -> Response:
    own_lines = f"Cache-Status: edgefed; {cache_status}\r\n"
    if age_s := int(time.monotonic() - answer.born_s):
        own_lines += f"Age: {age_s}\r\n"
    return Response(answer.status, answer.header_lines + own_lines.encode(), answer.body)
