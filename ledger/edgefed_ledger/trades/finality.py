"""Proof that a slot can no longer be reversed.

A round is final once the log holds a slot of a later round, or its closing entry. The proof shows
that entry, and the opening of every attempt in between. Attempts are numbered without gaps, so an
opening that reversed the slot cannot be left out.
"""

from pydantic import Field

from edgefed_ledger.log.receipts import ProvenHeader, ReceiptPart, prove_header
from edgefed_ledger.trades.entries import recorded_slots
from edgefed_ledger.trades.reader import Reader, Slot
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import LedgerError, decode_header


class Finality(ReceiptPart):
    # The slot's own header, the later openings, and the entry that made the slot final.
    headers: list[ProvenHeader] = Field(min_length=2)
    checkpoint: str


def prove_finality(reader: Reader, slot: Slot) -> Finality | None:
    """For a standing slot. None if its round may still be reversed."""
    positions = _positions(reader, slot)
    if positions is None:
        return None
    checkpoint = reader.best_checkpoint(positions[-1])
    return Finality(
        headers=[prove_header(reader.store, each, checkpoint.size) for each in positions],
        checkpoint=checkpoint.encode().decode(),
    )


def check_finality(finality: Finality, slot_header: bytes, genesis: Genesis) -> None:
    checkpoint = open_checkpoint(finality.checkpoint.encode(), genesis, "The receipt's checkpoint")
    for proven in finality.headers:
        proven.check_against(checkpoint)
    own, *openings, last = (decode_header(each.header, genesis.nodes) for each in finality.headers)
    still_stands = last.attempt == own.attempt + len(openings) and all(
        opening.kind == "opening" and opening.attempt == attempt and opening.slot > own.slot
        for attempt, opening in enumerate(openings, own.attempt + 1)
    )
    went_on = last.kind == "closing" or (
        last.kind != "opening" and genesis.round_start(last.slot) > own.slot
    )
    if not (finality.headers[0].header == slot_header and still_stands and went_on):
        raise LedgerError("The receipt is false: its later entries do not make its slot final.")


def _positions(reader: Reader, slot: Slot) -> list[int] | None:
    genesis, own = reader.genesis, slot.header
    next_round = genesis.round_start(own.slot) + genesis.terms.slots_per_round
    positions = [slot.position]
    for opening, slots in recorded_slots(reader.openings, reader.slots_end)[own.attempt - 1 :]:
        if opening.attempt > own.attempt:
            positions.append(opening.position)
        if own.kind == "train" and next_round in slots:
            return [*positions, opening.position_of(next_round)]
    return [*positions, reader.slots_end] if reader.closed else None
