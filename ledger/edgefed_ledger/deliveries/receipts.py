"""Receipts: proof that one delivery was paid, for someone who holds only the genesis."""

from typing import Any, Literal

from pydantic import NonNegativeInt

from edgefed.base.errors import InputError
from edgefed.market.messages import OUTCOME_NAMES
from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.log.receipts import ProvenHeader, prove_header
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import LiveHeader
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import LiveGenesis
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Statement


class LiveReceipt(ProvenHeader):
    """A chain of hashes from a statement, through its entry's header, to a checkpoint."""

    version: Literal[2]
    line: NonNegativeInt
    statement: bytes
    statement_index: NonNegativeInt
    statements: NonNegativeInt
    statement_proof: bytes
    checkpoint: str


def make_live_receipt(reader: LiveReader, slot: int | None, trade: int) -> LiveReceipt:
    """For the delivery with that index in the entry, or else in the first entry that has it."""
    wanted = range(reader.head.size) if slot is None else range(slot, slot + 1)
    for position, statements in reader.entries(wanted):
        line = trade
        for index, statement in enumerate(statements):
            if line < len(statement.table()):
                return _receipt(reader, position, statements, index, line)
            line -= len(statement.table())
    where = "any slot" if slot is None else f"slot {slot}"
    raise InputError(
        f"There is no trade {trade} in {where} of this ledger. `edgefed ledger export` lists them."
    )


def check_live_receipt(data: bytes, genesis: LiveGenesis) -> dict[str, Any]:
    """The delivery that a receipt proves, and the nodes that cosigned its history."""
    receipt = LiveReceipt.decode(data)
    checkpoint = open_checkpoint(receipt.checkpoint.encode(), genesis, "The receipt's checkpoint")
    receipt.check_against(checkpoint)
    try:
        if not merkle.is_included(
            merkle.leaf_hash(receipt.statement),
            receipt.statement_index,
            receipt.statements,
            receipt.statement_proof,
            LiveHeader.decode(receipt.header).statements_root,
        ):
            raise LedgerError("its statement is not the one in its header")
        statement = Statement.decode(receipt.statement, genesis.nodes)
        for party in (statement.buyer, statement.seller):
            statement.check_signature(genesis, party)
        if receipt.line >= len(statement.table()):
            raise LedgerError("its statement has no such line")
    except LedgerError as error:
        raise LedgerError(f"The receipt is false: {error}.") from None
    delivery = statement.deliveries()[receipt.line]
    return {
        "slot": receipt.position,
        "statement": statement.number,
        "time_ms": statement.time_ms,
        "delivery": delivery.id.hex(),
        "kind": OUTCOME_NAMES[delivery.kind],
        "buyer": statement.buyer,
        "seller": statement.seller,
        "task": delivery.task.hex(),
        "result_hash": delivery.result_hash.hex(),
        "size": delivery.size,
        "q": delivery.q,
        "price_micro": delivery.price_micro,
        "paid": True,
        "final": True,
        "void_cause": None,
        "cosigners": sorted(checkpoint.cosignatures),
    }


def _receipt(
    reader: LiveReader, position: int, statements: list[Statement], index: int, line: int
) -> LiveReceipt:
    encoded, checkpoint = [each.encode() for each in statements], reader.best_checkpoint(position)
    return LiveReceipt(
        version=2,
        line=line,
        statement=encoded[index],
        statement_index=index,
        statements=len(encoded),
        statement_proof=merkle.proof_among(encoded, index),
        **dict(prove_header(reader.store, position, checkpoint.size)),
        checkpoint=checkpoint.encode().decode(),
    )
