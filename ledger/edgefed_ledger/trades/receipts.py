"""Receipts: proof that one trade is in the ledger, for someone who holds only the genesis."""

from bisect import bisect_right
from typing import Any, Literal

from pydantic import NonNegativeInt

from edgefed.base.errors import InputError
from edgefed.market.messages import OUTCOME_NAMES
from edgefed.market.vote import PAID
from edgefed_ledger.log.receipts import ProvenHeader, prove_header
from edgefed_ledger.trades.entries import block_bounds, block_leaves
from edgefed_ledger.trades.finality import Finality, check_finality, prove_finality
from edgefed_ledger.trades.reader import EVERY_SLOT, Reader, Slot
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import (
    MARK_NAMES,
    RECORD,
    LedgerError,
    decode_header,
    decode_trades,
)


class Receipt(ProvenHeader):
    """A chain of hashes from a seller's block, through its slot's header, to a checkpoint."""

    version: Literal[1, 2]
    trade_in_block: NonNegativeInt
    block_records: bytes
    block_marks: bytes
    block_index: NonNegativeInt
    blocks: NonNegativeInt
    block_proof: bytes
    checkpoint: str
    finality: Finality | None = None  # version 1 has none


def make_trade_receipt(reader: Reader, slot: int | None, trade: int) -> Receipt:
    """For the trade with that index in the slot, or else in the first slot that has it."""
    found = _find(reader, slot, trade)
    entry, bounds = found.entry, block_bounds(found.entry.trades)
    block, leaves = bisect_right(bounds, trade) - 1, block_leaves(entry.trades, entry.marks)
    begin, end = bounds[block : block + 2]
    checkpoint = reader.best_checkpoint(found.position)
    return Receipt(
        version=2,
        trade_in_block=trade - begin,
        block_records=entry.trades[begin * RECORD.itemsize : end * RECORD.itemsize],
        block_marks=entry.marks[begin:end],
        block_index=block,
        blocks=len(leaves),
        block_proof=merkle.inclusion_proof(merkle.subtrees_of(leaves), block, len(leaves)),
        **dict(prove_header(reader.store, found.position, checkpoint.size)),
        checkpoint=checkpoint.encode().decode(),
        finality=prove_finality(reader, found),
    )


def check_trade_receipt(data: bytes, genesis: Genesis) -> dict[str, Any]:
    """The trade that a receipt proves. It counts as paid only if it cannot be reversed."""
    receipt = Receipt.decode(data)
    checkpoint = open_checkpoint(receipt.checkpoint.encode(), genesis, "The receipt's checkpoint")
    receipt.check_against(checkpoint)
    if receipt.finality:
        check_finality(receipt.finality, receipt.header, genesis)
    header, marks = decode_header(receipt.header, genesis.nodes), receipt.block_marks
    leaf = merkle.leaf_hash(receipt.block_records, marks)
    # The leaf hashes the records and the marks joined, so it does not fix where the records end.
    if len(receipt.block_records) != len(marks) * RECORD.itemsize or not merkle.is_included(
        leaf, receipt.block_index, receipt.blocks, receipt.block_proof, header.blocks_root
    ):
        raise LedgerError("The receipt is false: its block is not the one in its header.")
    if receipt.trade_in_block >= len(marks):
        raise LedgerError("The receipt is false: its block has no such trade.")
    trade = decode_trades(receipt.block_records)[receipt.trade_in_block]
    mark = marks[receipt.trade_in_block]
    if trade["kind"] >= len(OUTCOME_NAMES) or mark >= len(MARK_NAMES):
        raise LedgerError("The ledger signed a malformed trade. Keep this receipt as evidence.")
    return {
        "slot": header.slot,
        "attempt": header.attempt,
        "phase": header.kind,
        "kind": OUTCOME_NAMES[trade["kind"]],
        **{name: int(trade[name]) for name in ("replica", "buyer", "seller", "task", "size", "q")},
        "price_micro": int(trade["price"]),
        "paid": mark == PAID and receipt.finality is not None,
        "final": receipt.finality is not None,
        "void_cause": None if mark == PAID else MARK_NAMES[mark],
        "cosigners": sorted(checkpoint.cosignatures),
    }


def _find(reader: Reader, slot: int | None, trade: int) -> Slot:
    for found in reader.slots(EVERY_SLOT if slot is None else range(slot, slot + 1)):
        if trade < found.header.trades:
            return found
        if slot is not None:
            raise InputError(
                f"Slot {slot} has {found.header.trades:,} trades, counted from 0, and so no trade "
                f"{trade}. `edgefed ledger export --slot {slot}` lists them."
            )
    if slot is None:
        raise InputError(f"No slot of this ledger has a trade {trade}.")
    count = sum(len(slots) for _, slots in reader.standing)
    raise InputError(f"The ledger has {count:,} slots, counted from 0, and so no slot {slot}.")
