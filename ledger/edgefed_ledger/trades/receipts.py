"""Receipts: proof that one trade is in the ledger, for someone who holds only the genesis."""

from bisect import bisect_right
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from edgefed.base.errors import InputError
from edgefed.market.messages import OUTCOME_NAMES
from edgefed_ledger.trades.entries import block_bounds, block_leaves
from edgefed_ledger.trades.reader import EVERY_SLOT, Reader, Slot
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import (
    MARK_NAMES,
    PAID,
    RECORD,
    LedgerError,
    decode_header,
    decode_trades,
)

MAX_RECEIPT_BYTES = 2**27  # more than the largest slot that a message can carry, in base64


class Receipt(BaseModel):
    """A chain of hashes from a seller's block to a checkpoint. Stored as JSON."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    version: Literal[1]
    trade_in_block: NonNegativeInt
    block_records: bytes
    block_marks: bytes
    block_index: NonNegativeInt
    blocks: NonNegativeInt
    block_proof: bytes
    header: bytes
    position: NonNegativeInt
    header_proof: bytes
    checkpoint: str

    def encode(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()


def make_receipt(reader: Reader, slot: int | None, trade: int) -> Receipt:
    """For the trade with that index in the slot, or else in the first slot that has it."""
    found = _find(reader, slot, trade)
    entry, bounds = found.entry, block_bounds(found.entry.trades)
    block, leaves = bisect_right(bounds, trade) - 1, block_leaves(entry.trades, entry.marks)
    begin, end = bounds[block : block + 2]
    checkpoint = reader.best_checkpoint(found.position)
    return Receipt(
        version=1,
        trade_in_block=trade - begin,
        block_records=entry.trades[begin * RECORD.itemsize : end * RECORD.itemsize],
        block_marks=entry.marks[begin:end],
        block_index=block,
        blocks=len(leaves),
        block_proof=merkle.inclusion_proof(merkle.subtrees_of(leaves), block, len(leaves)),
        header=entry.header,
        position=found.position,
        header_proof=merkle.inclusion_proof(reader.store.subtree, found.position, checkpoint.size),
        checkpoint=checkpoint.encode().decode(),
    )


def check_receipt(data: bytes, genesis: Genesis) -> dict[str, Any]:
    """The trade that a receipt proves, and the nodes that cosigned its history."""
    try:
        receipt = Receipt.model_validate_json(data)
    except ValidationError as error:
        raise InputError(
            "That is not a receipt of version 1. `edgefed ledger prove` writes one."
        ) from error
    checkpoint = open_checkpoint(receipt.checkpoint.encode(), genesis, "The receipt's checkpoint")
    leaf = merkle.leaf_hash(receipt.header)
    if not merkle.is_included(
        leaf, receipt.position, checkpoint.size, receipt.header_proof, checkpoint.root
    ):
        raise LedgerError("The receipt is false: its header is not in the signed history.")
    header, marks = decode_header(receipt.header, genesis.nodes), receipt.block_marks
    leaf = merkle.leaf_hash(receipt.block_records, marks)
    # The leaf hashes both fields as one, so the border between them must be checked apart.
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
