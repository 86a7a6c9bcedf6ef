"""The log's part of a receipt: proof that a header is in a signed history."""

from typing import Self

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from edgefed.base.errors import InputError
from edgefed_ledger.log.store import Store
from edgefed_protocol.log import merkle
from edgefed_protocol.log.checkpoint import Checkpoint
from edgefed_protocol.log.records import LedgerError

MAX_RECEIPT_BYTES = 2**27  # more than the largest slot that a message can carry, in base64


class ReceiptPart(BaseModel):
    """Stored as JSON, with bytes in URL-safe base64."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    def encode(self) -> bytes:
        return f"{self.model_dump_json(indent=1)}\n".encode()

    @classmethod
    def decode(cls, data: bytes) -> Self:
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            raise InputError(
                "That is not a receipt from a ledger of this kind and version. "
                "`edgefed ledger prove` writes one."
            ) from error


class ProvenHeader(ReceiptPart):
    header: bytes
    position: NonNegativeInt
    header_proof: bytes

    def check_against(self, checkpoint: Checkpoint) -> None:
        leaf, proof = merkle.leaf_hash(self.header), self.header_proof
        if not merkle.is_included(leaf, self.position, checkpoint.size, proof, checkpoint.root):
            raise LedgerError("The receipt is false: its header is not in the signed history.")


def prove_header(store: Store, position: int, size: int) -> ProvenHeader:
    """For the checkpoint of the first `size` entries."""
    proof = merkle.inclusion_proof(store.subtree, position, size)
    return ProvenHeader(header=store.header(position), position=position, header_proof=proof)
