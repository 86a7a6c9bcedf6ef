"""Buying one result from a neighbour, and trusting nothing about it that can be checked."""

import asyncio
import math
import time
from http import HTTPStatus

import msgspec

from edgefed.market.messages import OFFLOADED, SHARED
from edgefed.scenario.live import Function
from edgefed.world.topology import NOBODY
from edgefed_node.live.answers import HEADER_ROOM_BYTES, Answer, Served
from edgefed_node.live.directory import Directory
from edgefed_node.live.freshness import forwarded, is_private, longest_life_s
from edgefed_node.live.links import LinkError, Links
from edgefed_node.live.quotes import Quote
from edgefed_node.live.tasks import TaskNamer
from edgefed_node.payments import Payments, Refused
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.messages import ORDER_PATH, Delivery, Order, encode

_decode_delivery = msgspec.msgpack.Decoder(Delivery).decode
_SLOWEST_LINK_BPS = 1e7  # a large result gets the time that it would take at this rate


class Buyer:
    def __init__(
        self,
        links: Links,
        directory: Directory,
        payments: Payments,
        namer: TaskNamer,
        patience_s: float,
    ) -> None:
        self._links, self._directory, self._payments = links, directory, payments
        self._namer, self._patience_s = namer, patience_s

    async def buy(self, quote: Quote, call: Call, task: bytes, function: Function) -> Served | None:
        """None if the seller fails, is slow or delivers something that must not be served."""
        seller, ordered_s = quote.seller, time.monotonic()
        try:
            delivery = _decode_delivery(await self._order(quote, call, task, function))
            if quote.kind == SHARED:
                seller.time_round_trip(time.monotonic() - ordered_s)
            return self._accept(delivery, quote, task, function, ordered_s)
        except (LinkError, TimeoutError, Refused, msgspec.DecodeError) as error:
            self._directory.withdraw(seller, task)
            # A seller that has just dropped the result, or may not sell it, is still healthy.
            if getattr(error, "status", None) != HTTPStatus.NOT_FOUND:
                seller.rest()
            return None

    async def _order(self, quote: Quote, call: Call, task: bytes, function: Function) -> bytes:
        seller, distrusted = quote.seller, list(self._payments.cut_off)
        order = Order(task, quote.max_price_micro, quote.max_cycles, distrusted)
        if quote.kind == OFFLOADED:
            order.call = call  # the only way that an input leaves its node
            seller.offloaded[call.function] += 1
        max_bytes = function.max_result_bytes + HEADER_ROOM_BYTES
        asking = self._links.ask(seller, ORDER_PATH, encode(order), max_bytes)
        patience_s = self._patience_s + seller.round_trip_s + quote.expected_s
        if quote.kind == SHARED:
            offer = seller.offers[task]
            async with asyncio.timeout(patience_s + offer.result_bits / _SLOWEST_LINK_BPS):
                return await asking

        # A call may take far longer than usual, so wait while the seller reports working on it.
        reply = asyncio.create_task(asking)
        try:
            async with asyncio.timeout(patience_s + function.timeout_s):
                await asyncio.wait([reply], timeout=patience_s)
                while not reply.done() and seller.is_reporting and task in seller.computing:
                    await asyncio.wait([reply], timeout=self._patience_s)
            if not reply.done():
                raise TimeoutError
            return reply.result()
        finally:
            reply.cancel()

    def _accept(
        self, delivery: Delivery, quote: Quote, task: bytes, function: Function, ordered_s: float
    ) -> Served | None:
        headers, body, now_s = delivery.headers, delivery.body, time.monotonic()
        if len(body) > function.max_result_bytes or is_private(headers):
            raise Refused("no node may sell this answer")
        # The seller measured these spans after the order left, so counting from then is safe.
        fresh_s = math.inf if delivery.fresh_s is None else delivery.fresh_s
        fresh_s = min(fresh_s, longest_life_s(headers, function))
        born_s, expires_s = ordered_s - delivery.age_s, ordered_s + fresh_s
        compute_s = min(delivery.compute_s, function.timeout_s)
        answer = Answer(200, forwarded(headers), body, compute_s, NOBODY, born_s, expires_s)
        answer.result_hash = self._namer.result_hash(answer.headers, body)
        answer.provenance = delivery.provenance
        purchase = self._payments.buy(
            quote.seller.node,
            delivery.note,
            answer.provenance,
            task,
            answer.result_hash,
            answer.size_bits,
            quote.max_price_micro,
        )
        answer.origin = purchase.origin
        return Served(answer, purchase.kind, purchase.price_micro) if now_s < expires_s else None
