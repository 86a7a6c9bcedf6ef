"""The neighbours' port: selling results, and countersigning the statements of those sales."""

import time
from http import HTTPStatus

import msgspec

from edgefed.market.messages import JOINED, OFFLOADED, SHARED
from edgefed.scenario import Scenario
from edgefed_node.live.answers import HEADER_ROOM_BYTES, Answer, NoAnswerError, overloaded
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.tasks import TaskNamer, check_call
from edgefed_node.payments import MAX_MESSAGE_BYTES, Payments, Refused
from edgefed_protocol.live.http_server import Request, Response, text_response
from edgefed_protocol.live.messages import ORDER_PATH, STATEMENT_PATH, Delivery, Order, encode
from edgefed_protocol.live.tls import calling_node

_decode_order = msgspec.msgpack.Decoder(Order).decode
_READ_S = 30.0


class Seller:
    def __init__(
        self,
        scenario: Scenario,
        node: int,
        cpu_hz: float,
        resolver: Resolver,
        payments: Payments,
        namer: TaskNamer,
    ) -> None:
        self._functions, self._max_orders = scenario.functions, scenario.live.max_requests
        self._cpu_hz, self._resolver = cpu_hz, resolver
        self._payments, self._namer = payments, namer
        largest_body = max(function.max_body_bytes for function in self._functions.values())
        self._max_bytes = max(largest_body + HEADER_ROOM_BYTES, MAX_MESSAGE_BYTES)
        self._orders = 0
        self.is_open = node not in scenario.market.refusing
        self.interest: dict[bytes, int] = {}  # the contract's q for each task, in the last slot

    async def handle(self, request: Request) -> Response:
        buyer = calling_node(request.transport)
        if buyer is None or request.target not in (ORDER_PATH, STATEMENT_PATH):
            return Response(HTTPStatus.FORBIDDEN)
        self._orders += 1
        try:
            if self._orders > self._max_orders:
                raise overloaded("Too many orders are waiting.")
            message = await request.read(self._max_bytes, _READ_S) or b""
            if request.target == STATEMENT_PATH:
                reply = await self._payments.countersign(buyer, message)
            else:
                reply = encode(await self._fill(buyer, _decode_order(message)))
            return Response(HTTPStatus.OK, body=reply)
        except NoAnswerError as error:
            return text_response(error.status, str(error))
        except Refused as error:
            return text_response(HTTPStatus.PAYMENT_REQUIRED, str(error))
        except (msgspec.DecodeError, TimeoutError, ConnectionError):
            return Response(HTTPStatus.BAD_REQUEST)
        finally:
            self._orders -= 1

    async def _fill(self, buyer: int, order: Order) -> Delivery:
        if not (self.is_open and self._payments.may_sell_to(buyer)):
            raise Refused("this node sells nothing to that buyer for now")
        kind, answer = await self._find(order)
        if answer is None or not answer.reusable or answer.origin in order.distrusted:
            raise NoAnswerError(HTTPStatus.NOT_FOUND, "There is no such result for sale.")
        if not answer.provenance:
            answer.result_hash = self._namer.result_hash(answer.headers, answer.body)
            answer.provenance = self._payments.sign_result(order.task, answer.result_hash)

        cycles = min(max(round(answer.compute_s * self._cpu_hz), 1), order.max_cycles)
        size = answer.size_bits if kind == SHARED else cycles
        q = self.interest.get(order.task, 0)
        if order.max_cycles and self._payments.price_micro(kind, size, q) > order.max_price_micro:
            # The buyer ordered computing, and may not be charged more because it is now done.
            kind, size = JOINED, cycles
        note = self._payments.sell(
            buyer, kind, order.task, answer.result_hash, size, q, order.max_price_micro
        )
        now_s = time.monotonic()
        fresh_s = None if answer.lives_forever else max(answer.expires_s - now_s, 0.0)
        times_s = answer.compute_s, now_s - answer.born_s, fresh_s
        return Delivery(answer.headers, answer.body, *times_s, note, answer.provenance)

    async def _find(self, order: Order) -> tuple[int, Answer | None]:
        resolver, task, call = self._resolver, order.task, order.call
        if (held := resolver.cache.get(task)) and self._functions[held.function].share:
            return SHARED, held.answer
        if not order.max_cycles:
            return SHARED, None
        if flight := resolver.flights.get(task):
            # If it waited for its own purchase, two nodes could end up waiting for each other.
            may_join = flight.computing and self._functions[flight.function].share
            served = await flight.wait() if may_join else None
            return JOINED, served.answer if served else None
        if call is None:
            return JOINED, None
        function = self._functions.get(call.function)
        if function is None or not function.offload:
            raise NoAnswerError(HTTPStatus.FORBIDDEN, "That function takes no offloaded calls.")
        check_call(call, function)
        if self._namer.task(call) != task:
            raise NoAnswerError(HTTPStatus.BAD_REQUEST, "The call is not the task's.")
        return OFFLOADED, await resolver.compute_for_neighbour(call, task)
