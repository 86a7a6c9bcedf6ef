"""Checkpoints (c2sp.org/tlog-checkpoint): the ledger's signed word on its whole history."""

import re
from typing import NamedTuple

from edgefed_protocol.identity.keys import Keys, node_index
from edgefed_protocol.log import notes
from edgefed_protocol.log.genesis import LogGenesis
from edgefed_protocol.log.records import LedgerError

_BODY = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,17})\n([A-Za-z0-9+/]{43}=)\n")


class Checkpoint(NamedTuple):
    """One whose signatures were checked. Those by unknown keys are left out."""

    size: int
    root: bytes
    text: bytes
    signature: notes.Signature
    cosignatures: dict[int, notes.Signature]

    def encode(self) -> bytes:
        cosignatures = [self.cosignatures[node] for node in sorted(self.cosignatures)]
        return notes.Note(self.text, [self.signature, *cosignatures]).encode()


def sign_checkpoint(genesis: LogGenesis, keys: Keys, size: int, root: bytes) -> bytes:
    text = f"{genesis.origin}\n{size}\n{notes.encode_base64(root)}\n".encode()
    return notes.Note(text, [notes.sign(text, genesis.origin, keys)]).encode()


def open_checkpoint(data: bytes, genesis: LogGenesis, what: str = "The checkpoint") -> Checkpoint:
    try:
        note = notes.parse_note(data)
        body = _BODY.fullmatch(note.text.decode())
        if not body:
            raise LedgerError("its text is not an origin, a size and a root")
        if body[1] != genesis.origin:
            raise LedgerError("it belongs to a ledger with another genesis")
        signature = note.signature_of(genesis.origin, genesis.ledger_key, notes.ED25519)
        if signature is None:
            raise LedgerError("the ledger did not sign it")
        cosignatures = {}
        for name in {each.name for each in note.signatures}:
            node = node_index(name)
            if node is None or node >= genesis.nodes:
                continue
            if found := note.signature_of(name, genesis.node_keys[node], notes.COSIGNATURE):
                cosignatures[node] = found
        root = notes.decode_base64(body[3])
    except LedgerError as error:
        raise LedgerError(f"{what} is invalid: {error}.") from None
    return Checkpoint(int(body[2]), root, note.text, signature, cosignatures)
