"""The trades' state machine: the service runs it to write entries, the auditor to check them."""

import hashlib
from typing import NamedTuple

import numpy as np

from edgefed.contracts import Contract
from edgefed.market import vote
from edgefed_ledger.log.chain import Chain
from edgefed_ledger.log.store import Store
from edgefed_ledger.prices import check_prices
from edgefed_ledger.trades import entries, rules
from edgefed_ledger.trades.entries import Batch, Entry, Opening
from edgefed_protocol.identity.keys import SIGNATURE_BYTES, is_signed
from edgefed_protocol.log import records
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import RECORD, REJECTION, Header, LedgerError

_RAW_RECORD = np.dtype((np.void, RECORD.itemsize))  # copied whole, not field by field


class Vote(NamedTuple):
    """What the nodes said of a slot's trades."""

    marks: np.ndarray  # [trade]
    endorsements: bytes  # the true ones
    false_endorsers: list[int]
    named: np.ndarray  # [node]: how many trades name it


class Settlement(NamedTuple):
    entry: Entry
    trades: np.ndarray
    vote: Vote
    flows: np.ndarray  # [2, node]: micro-credits spent and earned


def no_accounts(genesis: Genesis) -> np.ndarray:
    """int64 [2, training replicas + evaluation replicas, node].

    First the balances. Then the same as the broker sees them: it learns which trades were void
    only when the next round starts, and the credit rule is checked against what it knew.
    """
    replicas = genesis.terms.training_replicas + genesis.terms.evaluation_replicas
    return np.zeros((2, replicas, genesis.nodes), np.int64)


class Books:
    """An error may leave them half changed, so make new ones after it."""

    def __init__(self, genesis: Genesis, contract: Contract, chain: Chain) -> None:
        self.genesis, self._contract, self._chain = genesis, contract, chain
        self._candidate_bits = rules.candidate_bits(genesis.neighbours)
        limit = genesis.terms.credit_limit_micro
        self._lowest_balance = -rules.MAX_MONEY if limit is None else -limit
        self.accounts = no_accounts(genesis)
        self.openings: list[Opening] = []
        self.closed = False

    @property
    def attempt(self) -> int:
        return len(self.openings)

    @property
    def slots_end(self) -> int:
        """The position after the latest attempt's slots."""
        return self._chain.size - self.closed

    @property
    def next_slot(self) -> int:
        if not self.openings:
            return 0
        return self.openings[-1].first_slot + self.slots_end - self.openings[-1].position - 1

    def encode_accounts(self) -> bytes:
        return self.accounts.astype(">i8").tobytes()

    def open_attempt(self, attempt: int, first_slot: int, store: Store) -> Entry:
        """Pay back every standing slot from `first_slot` on."""
        if self.closed:
            raise LedgerError("the run has finished and its books are closed")
        if attempt != self.attempt + 1:
            raise LedgerError(f"the next attempt is {self.attempt + 1}, not {attempt}")
        if first_slot > self.next_slot:
            raise LedgerError(
                f"it starts at slot {first_slot}, but the ledger ends before slot "
                f"{self.next_slot}, so its file may be an old copy"
            )
        recorded = entries.recorded_slots(self.openings, self.slots_end)
        furthest_slot = max((slots[-1] for _, slots in recorded if slots), default=0)
        if first_slot < (final_before := self.genesis.round_start(furthest_slot)):
            raise LedgerError(
                f"it would reverse the slots from {first_slot} on, but those before {final_before} "
                "are final, since a later round has begun. If the cloud's checkpoints were lost "
                "or are an old copy, restore them or start a new run"
            )
        balances = self.genesis.by_phase(self.accounts[0])
        for opening, slots in entries.standing_slots(self.openings, self.slots_end):
            for slot in range(max(slots.start, first_slot), slots.stop):
                entry = store.entry(Entry, opening.position_of(slot))
                _, trades, marks = entries.unseal(entry, self.genesis.nodes)
                own = balances[self.genesis.phase_of(slot)]
                spent, earned = rules.flows(
                    trades, trades["price"] * (marks == vote.PAID), *own.shape
                )
                own -= earned - spent
        self.accounts[1] = self.accounts[0]
        self.openings.append(Opening(attempt, self._chain.size, first_slot))
        return self._append_without_trades("opening", first_slot)

    def close(self) -> Entry:
        """Make the last round final. No entry may follow."""
        self._require_an_open_attempt()
        if self.next_slot <= self.genesis.terms.training_slots:
            raise LedgerError("the books cannot be closed before the evaluation")
        entry = self._append_without_trades("closing", self.next_slot)
        self.closed = True
        return entry

    def settle(self, batch: Batch) -> Settlement:
        genesis, phase = self.genesis, self.genesis.phase_of(batch.slot)
        self._require_an_open_attempt()
        if (batch.attempt, batch.slot) != (self.attempt, self.next_slot):
            raise LedgerError(
                f"slot {batch.slot} of attempt {batch.attempt} stands where slot "
                f"{self.next_slot} of attempt {self.attempt} belongs"
            )
        if batch.phase != phase:
            raise LedgerError(f"the genesis puts it in the phase '{phase}'")
        if batch.slot == genesis.round_start(batch.slot):
            self.accounts[1] = self.accounts[0]
        balances, cleared = (genesis.by_phase(each)[phase] for each in self.accounts)

        trades = records.decode_trades(batch.trades)
        present = records.decode_present(batch.present, genesis.nodes)
        rules.check_trades(trades, self._candidate_bits, present, cleared >= self._lowest_balance)
        check_prices(self._contract, trades)
        # Summed as floats, which cannot wrap.
        if np.abs(self.accounts).max() + trades["price"].sum(dtype=float) >= rules.MAX_MONEY:
            raise LedgerError("a balance would not fit 64-bit money")
        counted = self.count_vote(batch, trades)
        flows = rules.flows(trades, trades["price"], *balances.shape)
        cleared += flows[1] - flows[0]
        if np.count_nonzero(void := counted.marks != vote.PAID):
            flows -= rules.flows(trades, trades["price"] * void, *balances.shape)
        balances += flows[1] - flows[0]
        entry = self._append(
            batch._replace(endorsements=counted.endorsements), counted.marks.tobytes()
        )
        return Settlement(entry, trades, counted, flows.sum(axis=1))

    def count_vote(self, batch: Batch, trades: np.ndarray) -> Vote:
        """Mark trades that passed `check_trades`. A false endorsement counts as none.

        Refusing the batch for it would let any one node stop the market.
        """
        genesis = self.genesis
        places, starts = vote.trades_by_party(trades, genesis.neighbours)
        named, bounds = np.frombuffer(batch.trades, _RAW_RECORD).take(places), starts.tolist()
        stands = np.full(len(places), vote.SILENT, np.uint8)
        endorsements, false_endorsers = records.decode_endorsements(batch.endorsements), []
        for node, endorsement in endorsements.items():
            if node >= genesis.nodes:
                raise LedgerError(f"it has an endorsement by node {node}, which does not exist")
            own = slice(bounds[node], bounds[node + 1])
            signature, rejections = endorsement[:SIGNATURE_BYTES], endorsement[SIGNATURE_BYTES:]
            message = records.endorsed_message(
                genesis.id, batch.attempt, batch.slot, named[own].data, rejections
            )
            if is_signed(genesis.node_keys[node], message, signature) and (
                (own_stands := _stands(rejections, trades, places[own])) is not None
            ):
                stands[own] = own_stands
            else:
                false_endorsers.append(node)
        true_ones = batch.endorsements
        if false_endorsers:
            kept = endorsements.keys() - set(false_endorsers)
            true_ones = records.encode_endorsements({node: endorsements[node] for node in kept})
        marks = vote.mark_trades(trades, places, starts, stands)
        return Vote(marks, true_ones, false_endorsers, starts[1:] - starts[:-1])

    def _require_an_open_attempt(self) -> None:
        if self.closed or not self.openings:
            raise LedgerError("the books are closed" if self.closed else "no attempt is open")

    def _append_without_trades(self, kind: str, slot: int) -> Entry:
        nobody = records.encode_present([], self.genesis.nodes)
        return self._append(Batch(self.attempt, slot, kind, nobody, b"", b""), b"")

    def _append(self, batch: Batch, marks: bytes) -> Entry:
        header = Header(
            batch.phase,
            batch.attempt,
            batch.slot,
            len(marks),
            self._chain.last_leaf,
            entries.blocks_root(batch.trades, marks),
            hashlib.sha256(batch.endorsements).digest(),
            hashlib.sha256(self.encode_accounts()).digest(),
            batch.present,
        ).encode()
        return Entry(self._chain.append(header), header, marks, batch.endorsements, batch.trades)


def _stands(rejections: bytes, trades: np.ndarray, places: np.ndarray) -> np.ndarray | int | None:
    """A node's stand on each trade that names it, or None if its list is malformed."""
    if not rejections:
        return vote.ENDORSES
    if len(rejections) % REJECTION.itemsize:
        return None
    rejected = np.frombuffer(rejections, REJECTION)
    at = rejected["place"].astype(np.int64)
    if at[-1] >= len(places) or (np.diff(at) <= 0).any():
        return None
    lower = (rejected["quote"] >= 0) & (rejected["quote"] < trades["price"][places[at]])
    undercuts = lower & (rejected["cause"] == vote.LOWER_QUOTE)
    stands = np.full(len(places), vote.ENDORSES, np.uint8)
    stands[at] = np.where(undercuts, vote.QUOTES_LOWER, vote.REJECTS)
    return stands
