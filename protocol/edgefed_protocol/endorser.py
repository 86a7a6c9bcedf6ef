"""A node's part in candidate consensus: check the trades that name it, then sign once a slot."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.errors import InputError
from edgefed.market.book import interest
from edgefed.market.messages import COMPUTED, JOINED, SHARED, Fill
from edgefed.world import World
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import (
    LOWER_QUOTE,
    NOT_OFFERED,
    NOT_ORDERED,
    REJECTION,
    WRONG_TERMS,
    LedgerError,
    encode_trades,
    endorsed_message,
)

_NO_ROW = -1


class Endorser:
    def __init__(self, world: World, genesis: Genesis, keys: Keys) -> None:
        genesis.check_world(world)
        if keys.public_key not in genesis.node_keys:
            raise InputError(f"The keys of {keys.name} belong to no node of this run's genesis.")
        self._node = genesis.node_keys.index(keys.public_key)
        self._sells = self._node not in world.scenario.market.refusing
        self._catalogue, self._contract = world.catalogue, world.contract
        self._ledger_id, self._keys = genesis.id, keys

    def endorse(self, attempt: int, slot: int, order: np.ndarray, fill: Fill) -> bytes:
        """A signature and the list of trades rejected; or nothing, if no trade names this node."""
        if len(fill.outcomes) != len(order):
            raise LedgerError(f"The broker's fill for slot {slot} does not match the order.")
        trades, catalogue = fill.trades, self._catalogue
        if not len(trades):
            return b""
        own = _own_rows(order, trades, catalogue.result_bits, catalogue.cycles)
        _, q, bits, cycles = own
        share = self._contract.share_price(bits, q)
        compute = self._contract.compute_price(cycles, q)
        causes, quotes, objects = _judge(
            self._node, self._sells, order, fill.outcomes, trades, *own, share, compute
        )
        rejections = b""
        if objects:
            places = np.flatnonzero(causes)
            rejections = np.rec.fromarrays(
                [places, causes[places], quotes[places]], dtype=REJECTION
            ).tobytes()
        records = encode_trades(trades)
        message = endorsed_message(self._ledger_id, attempt, slot, records, rejections)
        return self._keys.sign(message) + rejections


@compiled
def _own_rows(
    order: np.ndarray, trades: np.ndarray, result_bits: np.ndarray, cycles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each trade: this node's row for its task, its own q, and the task's true sizes."""
    replicas = order[-1].replica + 1 if len(order) else 0
    all_requests, keys = np.zeros(replicas, np.int64), np.empty(len(order), np.int64)
    for i, row in enumerate(order):
        all_requests[row.replica] += row.requests
        keys[i] = np.int64(row.replica) << 32 | row.task
    found = np.zeros((4, len(trades)), np.int64)
    for i, trade in enumerate(trades):
        key = np.int64(trade.replica) << 32 | trade.task
        # A binary search with no branch to mispredict.
        at, span = 0, len(keys)
        while span > 1:
            half = span // 2
            at += half * (keys[at + half] <= key)
            span -= half
        found[0, i] = _NO_ROW
        if span and keys[at] == key:
            found[0, i], found[1, i] = at, interest(order[at].requests, all_requests[trade.replica])
        if trade.task < len(cycles):
            found[2, i], found[3, i] = result_bits[trade.task], cycles[trade.task]
    return found[0], found[1], found[2], found[3]


@compiled
def _judge(
    node: int,
    sells: bool,
    order: np.ndarray,
    outcomes: np.ndarray,
    trades: np.ndarray,
    rows: np.ndarray,  # [trade], like all that follow
    q: np.ndarray,
    bits: np.ndarray,
    cycles: np.ndarray,
    share_quotes: np.ndarray,
    compute_quotes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The cause for rejecting each trade or zero, the lower quotes, and whether any is rejected."""
    causes, lower = np.zeros(len(trades), np.uint8), np.zeros(len(trades), np.int64)
    bought = np.zeros(len(order), np.bool_)
    for i, trade in enumerate(trades):
        at, shared = rows[i], trade.kind == SHARED
        cached = at != _NO_ROW and order[at].cached
        missed = at != _NO_ROW and not cached
        computes = missed and outcomes[at].outcome == COMPUTED
        # An order of its own that found no seller is computed too, but was never on offer.
        planned = computes and not order[at].offload
        quote = share_quotes[i] if shared else compute_quotes[i]
        if trade.size == 0 or trade.size != (bits[i] if shared else cycles[i]):
            causes[i] = WRONG_TERMS
        elif trade.buyer == node:
            if not missed or bought[at] or not (shared or order[at].offload):
                causes[i] = NOT_ORDERED
            elif outcomes[at].outcome != trade.kind or outcomes[at].price != trade.price:
                causes[i] = WRONG_TERMS
            else:
                bought[at] = True
        elif not sells or (shared and not cached):
            causes[i] = NOT_OFFERED
        elif trade.seller == node:
            if trade.kind == JOINED and not computes:
                causes[i] = NOT_OFFERED
            elif trade.q != q[i] or trade.price != quote:
                causes[i] = WRONG_TERMS
        elif quote < trade.price and (shared or (trade.kind == JOINED and planned)):
            causes[i], lower[i] = LOWER_QUOTE, quote
    return causes, lower, bool(causes.any())
