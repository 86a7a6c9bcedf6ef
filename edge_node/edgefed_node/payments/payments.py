"""A live node's side of buying and selling (docs/ledger.md)."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from edgefed.base.errors import InputError
from edgefed.contracts import MICRO, Contract
from edgefed.market.messages import SHARED
from edgefed.scenario.live import Live
from edgefed_node.payments.allowance import Allowance
from edgefed_node.payments.delivery_ids import DeliveryIds
from edgefed_node.payments.journal import Journal
from edgefed_node.payments.recording import Recording
from edgefed_node.payments.settlement import MAX_UNRECORDED_STATEMENTS, Refused, Settlement
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Delivery, Dispute, origin_of, sign_result

T = TypeVar("T")

FIRST_CHECKED_PURCHASES = 10  # of each node's results
LATER_CHECKED_PERCENT = 1

# Purchases wait in memory for the next statement. They only pile up if the disk is failing.
_MAX_UNWRITTEN_PURCHASES = 2**16
_REMEMBERED_SALES = 4096
_DEFAULT_SETTINGS = Live()


class Purchase(NamedTuple):
    kind: int
    size: int
    price_micro: int
    origin: int  # the node that computed the result, which need not be its seller


class Payments:
    """Use it from one event loop.

    Its plain methods are for the request path, and touch only memory. Its coroutines do their
    work in order on one other thread, and are safe to cancel and to repeat.
    """

    def __init__(
        self,
        folder: Path,
        genesis: LiveGenesis,
        keys: Keys,
        contract: Contract,
        settings: Live = _DEFAULT_SETTINGS,
    ) -> None:
        genesis.check_contract(contract)
        self._genesis, self._keys, self._contract = genesis, keys, contract
        self._node, self._ids = genesis.node_of(keys), DeliveryIds(keys)
        self._journal = journal = Journal(folder, genesis.id, self._node)
        limit_micro = round(settings.allowance * MICRO)
        with journal.transaction():
            self._allowance = Allowance(limit_micro, settings.allowance_refill_s, journal.debts())
            self.cut_off = set(journal.cut_off())  # nodes whose results it no longer takes
        self._settlement = Settlement(journal, genesis, keys, self._allowance)
        self._recording = Recording(folder, journal, genesis, keys)
        self._note_backlogs()
        # A popular result is sold again and again, at the same price and with the same signature.
        self.price_micro = lru_cache(_REMEMBERED_SALES)(self._price_micro)
        self._origin_of = lru_cache(_REMEMBERED_SALES)(partial(origin_of, genesis))
        self._purchases_by_origin: Counter[int] = Counter()
        self._thread = ThreadPoolExecutor(1, "payments")

    @property
    def spent_micro(self) -> int:
        """As the ledger last proved it."""
        return self._recording.account.spent_micro

    @property
    def earned_micro(self) -> int:
        return self._recording.account.earned_micro

    def unpaid_micro(self) -> dict[int, int]:
        """What counts against each buyer's allowance."""
        return {
            buyer: round(self._allowance.owed_micro(buyer)) for buyer in self._allowance.debts()
        }

    def sign_result(self, task: bytes, result_hash: bytes) -> bytes:
        """The provenance of a result that this node computed."""
        return sign_result(self._genesis, self._keys, task, result_hash)

    def may_sell_to(self, buyer: int) -> bool:
        return (buyer, self._node) not in self._backlogged and self._allowance.has_room(buyer)

    def sell(
        self,
        buyer: int,
        kind: int,
        task: bytes,
        result_hash: bytes,
        size: int,
        q: int,
        max_price_micro: int,
    ) -> bytes:
        """The delivery note to send with a result. Raises Refused."""
        delivery = Delivery(b"", kind, task, result_hash, size, q, 0)
        price_micro = self._price_within(delivery, max_price_micro)
        if (buyer, self._node) in self._backlogged:
            raise Refused(f"Too many of node {buyer}'s statements are waiting for the ledger.")
        if not self._allowance.charge(buyer, price_micro):
            raise Refused(f"Node {buyer} has used up its allowance of unacknowledged deliveries.")
        return self._ids.with_new_id(buyer, delivery._replace(price_micro=price_micro)).encode()

    def may_buy_from(self, node: int) -> bool:
        return (
            node not in self.cut_off
            and (self._node, node) not in self._backlogged
            and len(self._settlement.acknowledged) < _MAX_UNWRITTEN_PURCHASES
        )

    def buy(
        self,
        seller: int,
        note: bytes,
        provenance: bytes,
        task: bytes,
        result_hash: bytes,
        result_bits: int,
        max_price_micro: int,
    ) -> Purchase:
        """Acknowledge a delivery, given the hash and size of what arrived. Raises Refused."""
        try:
            delivery = Delivery.decode(note)
            origin = self._origin_of(task, result_hash, provenance)
        except LedgerError as error:
            # An honest seller signed the result itself, or checked the signature when it bought.
            self.cut_off.add(seller)
            raise Refused(f"Node {seller} is cut off: {error}.") from None
        if cut_off := self.cut_off & {seller, origin}:
            raise Refused(f"Node {min(cut_off)} is cut off.")
        size = result_bits if delivery.kind == SHARED else delivery.size
        if (delivery.task, delivery.result_hash, delivery.size) != (task, result_hash, size):
            raise Refused(f"Node {seller}'s delivery note is not for the result that it sent.")
        if delivery.price_micro != self._price_within(delivery, max_price_micro):
            raise Refused(f"Node {seller}'s price is not the contract's.")
        self._settlement.acknowledged.append((seller, delivery))
        return Purchase(delivery.kind, size, delivery.price_micro, origin)

    def should_check(self, origin: int) -> bool:
        """Whether to compute this purchase again. The seller cannot predict the later checks."""
        self._purchases_by_origin[origin] += 1
        is_early = self._purchases_by_origin[origin] <= FIRST_CHECKED_PURCHASES
        return origin != self._node and (is_early or secrets.randbelow(100) < LATER_CHECKED_PERCENT)

    async def statements(self) -> dict[int, bytes]:
        """A message for each seller's `countersign`. Also saves debts and cut-offs."""
        messages = await self._in_thread(self._settlement.statements, set(self.cut_off))
        await self._in_thread(self._note_backlogs)
        return messages

    async def countersign(self, buyer: int, message: bytes) -> bytes:
        """The reply for the buyer's `accept`. Raises Refused."""
        return await self._in_thread(self._settlement.countersign, buyer, message)

    async def accept(self, seller: int, reply: bytes) -> None:
        await self._in_thread(self._settlement.accept, seller, reply)

    async def hand_in(self) -> bytes:
        """A request for the ledger, with what it has not yet proved that it recorded."""
        return await self._in_thread(self._recording.hand_in)

    async def confirm(self, reply: bytes) -> None:
        """Take the ledger's answer. Raises LedgerError for a fork, a rollback or a false proof."""
        await self._in_thread(self._recording.confirm, reply)
        self.cut_off |= self._recording.account.accused

    async def dispute(
        self, task: bytes, result_hash: bytes, provenance: bytes, own_result_hash: bytes
    ) -> int:
        """Cut off the node that signed a wrong result, and put that on record. Returns the node."""
        dispute = Dispute(self._node, task, result_hash, provenance, own_result_hash)
        dispute = dispute._replace(signature=self._keys.sign(dispute.message(self._genesis)))
        accused = dispute.accused(self._genesis)
        self.cut_off.add(accused)
        await asyncio.shield(self._in_thread(self._store_dispute, accused, dispute))
        return accused

    async def is_settled(self) -> bool:
        """Whether the ledger has proved everything recorded, and has this node's cosignature."""
        return not self._settlement.acknowledged and await self._in_thread(self._recording.is_done)

    async def close(self) -> None:
        """Save what is still only in memory, to be settled after the next start."""
        try:
            await self.statements()
        finally:
            await self._in_thread(self._journal.close)
            self._thread.shutdown(wait=False)

    def _price_micro(self, kind: int, size: int, q: int) -> int:
        price = self._contract.share_price if kind == SHARED else self._contract.compute_price
        return int(price(np.array([size], np.int64), np.array([q], np.int64))[0])

    def _price_within(self, delivery: Delivery, max_price_micro: int) -> int:
        if not delivery.is_in_range:
            raise Refused("The delivery has a kind, size, q or price out of range.")
        try:
            price_micro = self.price_micro(delivery.kind, delivery.size, delivery.q)
        except InputError:
            raise Refused("The delivery is too large for the contract to price.") from None
        if price_micro > max_price_micro:
            raise Refused(
                f"The price is {price_micro:,} micro-credits, and the order allows "
                f"{max_price_micro:,}."
            )
        return price_micro

    def _store_dispute(self, accused: int, dispute: Dispute) -> None:
        if accused not in self._recording.account.accused:  # the ledger takes one for each pair
            with self._journal.transaction():
                self._journal.set_cut_off(accused, dispute.encode())

    def _note_backlogs(self) -> None:
        with self._journal.transaction():
            self._backlogged = {
                pair
                for pair, (made, recorded) in self._journal.counts().items()
                if made - recorded >= MAX_UNRECORDED_STATEMENTS
            }

    def _in_thread(self, work: Callable[..., T], *arguments: object) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
