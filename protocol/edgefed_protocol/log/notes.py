"""C2SP signed notes (c2sp.org/signed-note) and cosignatures (c2sp.org/tlog-cosignature)."""

import base64
import hashlib
import re
from typing import NamedTuple

from edgefed_protocol.identity.keys import Keys, is_signed
from edgefed_protocol.log.records import LedgerError

ED25519, COSIGNATURE = b"\x01", b"\x04"
MAX_NOTE_BYTES = 2**20

_SIGNATURE_LINE = re.compile(r"— ([^\s+]+) (\S+)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f]")


class Signature(NamedTuple):
    name: str
    key_id: bytes
    value: bytes

    def line(self) -> bytes:
        return f"— {self.name} {encode_base64(self.key_id + self.value)}\n".encode()


class Note(NamedTuple):
    text: bytes
    signatures: list[Signature]

    def encode(self) -> bytes:
        return self.text + b"\n" + b"".join(each.line() for each in self.signatures)

    def signature_of(self, name: str, public_key: bytes, kind: bytes) -> Signature | None:
        """That key's signature, if there is one. A false one is an error, not an absence."""
        wanted = name, key_id(name, public_key, kind)
        signature = next((each for each in self.signatures if each[:2] == wanted), None)
        if signature is not None:
            message, value = self.text, signature.value
            if kind == COSIGNATURE:
                message, value = _cosigned(self.text, int.from_bytes(value[:8])), value[8:]
            if not is_signed(public_key, message, value):
                raise LedgerError(f"the signature of {name} on it is false")
        return signature


def key_id(name: str, public_key: bytes, kind: bytes) -> bytes:
    return hashlib.sha256(name.encode() + b"\n" + kind + public_key).digest()[:4]


def sign(text: bytes, name: str, keys: Keys) -> Signature:
    return Signature(name, key_id(name, keys.public_key, ED25519), keys.sign(text))


def cosign(text: bytes, keys: Keys, time_s: int) -> Signature:
    value = time_s.to_bytes(8) + keys.sign(_cosigned(text, time_s))
    return Signature(keys.name, key_id(keys.name, keys.public_key, COSIGNATURE), value)


def parse_note(data: bytes) -> Note:
    if len(data) > MAX_NOTE_BYTES:
        raise LedgerError(f"it is longer than {MAX_NOTE_BYTES:,} bytes")
    try:
        whole = data.decode()
    except UnicodeDecodeError:
        raise LedgerError("it is not UTF-8 text") from None
    text, blank, lines = whole.rpartition("\n\n")
    if _CONTROL.search(whole) or not blank or not lines.endswith("\n"):
        raise LedgerError("it is not a signed note")
    signatures = []
    for line in lines[:-1].split("\n"):
        match = _SIGNATURE_LINE.fullmatch(line)
        if not match or len(value := decode_base64(match[2])) < 5:
            raise LedgerError("one of its signature lines is malformed")
        signatures.append(Signature(match[1], value[:4], value[4:]))
    return Note(f"{text}\n".encode(), signatures)


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes:
    """Only the one canonical spelling, so that no changed character goes unnoticed."""
    try:
        if encode_base64(data := base64.b64decode(text)) == text:
            return data
    except ValueError:
        pass
    raise LedgerError("it holds malformed base64")


def _cosigned(text: bytes, time_s: int) -> bytes:
    return b"cosignature/v1\ntime %d\n" % time_s + text
