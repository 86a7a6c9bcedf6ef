"""The byte formats: against the manual and public vectors, then fuzzed."""

import base64
import contextlib
import hashlib
import json
import struct

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from hypothesis import given, settings
from hypothesis import strategies as st

from edgefed.base.errors import InputError
from edgefed.market import vote
from edgefed_ledger.log.chain import Chain
from edgefed_ledger.reader import open_reader
from edgefed_ledger.receipts import check_receipt, make_receipt
from edgefed_ledger.trades.books import Books
from edgefed_protocol.log import notes, records
from edgefed_protocol.log.checkpoint import open_checkpoint
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import LedgerError
from ledger.rig import Rig


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("formats"))
    (rig.first,) = rig.record(1)
    with open_reader(rig.path) as reader:
        rig.entry, rig.checkpoint = next(reader.slots()).entry, reader.head.cosigned[3]
        rig.receipt = make_receipt(reader, 0, 17).encode()
    return rig


def test_an_entry_can_be_read_with_the_manual_and_other_libraries(rig):
    entry, terms = rig.entry, json.loads(rig.genesis.data)
    trades = list(struct.iter_unpack(">BHHHIqHqQ", entry.trades))
    assert trades == records.decode_trades(entry.trades).tolist()
    *start, endorsements_hash, _, present = struct.unpack(">BBIQI32s32s32s32sB", entry.header)
    assert (start[:5], present) == ([1, 1, 1, 0, len(trades)], 0b1111111)
    assert endorsements_hash == hashlib.sha256(entry.endorsements).digest()

    frames = list(struct.iter_unpack(">HI64s", entry.endorsements))
    assert [frame[:2] for frame in frames] == [(node, 64) for node in range(7)]
    for node, _, signature in frames:
        named = b"".join(
            entry.trades[37 * i : 37 * i + 37]
            for i, (_, _, buyer, *_, bitmap) in enumerate(trades)
            if node == buyer or bitmap >> terms["neighbours"][buyer].index(node) & 1
        )
        message = b"edgefed endorsement v1\n" + hashlib.sha256(rig.genesis.data).digest()
        message += struct.pack(">IQ", 1, 0) + hashlib.sha256(named).digest()
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(terms["node_keys"][node]))
        key.verify(signature, message)


def test_a_cosignature_follows_c2sp(rig):
    text, lines = rig.checkpoint.decode().split("\n\n")
    dash, name, encoded = lines.splitlines()[1].split(" ")
    key_id, time_s, signature = struct.unpack(">4sQ64s", base64.b64decode(encoded))
    key = rig.genesis.node_keys[3]
    assert (dash, name) == ("—", "node-3")
    assert key_id == hashlib.sha256(b"node-3\n\x04" + key).digest()[:4]
    message = f"cosignature/v1\ntime {time_s}\n{text}\n"
    Ed25519PublicKey.from_public_bytes(key).verify(signature, message.encode())


def test_public_notes(shared):
    cases = json.loads((shared / "cases/merkle/signed_notes.json").read_bytes())
    for case in cases["verified"] + cases["parse_only"]:
        note = notes.parse_note(case["note"].encode())
        assert note.encode() == case["note"].encode()
        for verifier in case.get("vkeys", []):
            name, key_id, encoded = verifier.split("+", 2)
            kind, key = base64.b64decode(encoded)[:1], base64.b64decode(encoded)[1:]
            assert note.signature_of(name, key, kind).key_id.hex() == key_id
            with pytest.raises(LedgerError, match="false"):
                note._replace(text=b"x" + note.text).signature_of(name, key, kind)


# Edits of valid bytes reach far deeper into a parser than noise does.
edits = st.lists(
    st.tuples(
        st.integers(0, 999_999),
        st.sampled_from([0, 1, 1, 1, 2, 8, 37, 10**6]),
        st.binary(max_size=9) | st.sampled_from([b"\n", b"\n\n", "— ".encode(), b"=", b"\xff"]),
    ),
    min_size=1,
    max_size=3,
)


def edited(data, changes):
    for place, removed, inserted in changes:
        at = place * 7919 % (len(data) + 1)
        if removed in (1, 2, 8) and place % 3:  # mostly keep the length, or little else is tested
            inserted = inserted.ljust(removed, b"\x01")[:removed]
        data = data[:at] + inserted + data[at + removed :]
    return data


@settings(max_examples=500)
@given(st.binary(max_size=300), edits)
def test_record_parsers_refuse_or_give_back_the_same_bytes(rig, noise, changes):
    codecs = [
        (rig.entry.trades, records.decode_trades, records.encode_trades),
        (rig.entry.endorsements, records.decode_endorsements, records.encode_endorsements),
        (rig.entry.header, lambda data: records.decode_header(data, 7), records.Header.encode),
        (rig.checkpoint, notes.parse_note, notes.Note.encode),
    ]
    for valid, decode, encode in codecs:
        for data in (noise, edited(valid, changes)):
            with contextlib.suppress(LedgerError):
                assert encode(decode(data)) == data


@settings(max_examples=500)
@given(edits)
def test_no_edit_makes_a_checkpoint_say_something_else(rig, changes):
    with contextlib.suppress(LedgerError):
        opened = open_checkpoint(edited(rig.checkpoint, changes), rig.genesis)
        original = open_checkpoint(rig.checkpoint, rig.genesis)
        assert opened in (original, original._replace(cosignatures={}))


@settings(max_examples=500)
@given(st.sampled_from(["trades", "trades", "endorsements", "present"]), edits)
def test_no_edit_of_a_batch_gets_a_new_trade_paid(rig, field, changes):
    books = Books(rig.genesis, rig.world.contract, Chain(rig.genesis.id))
    books.open_attempt(1, 0, None)
    batch = rig.first._replace(**{field: edited(getattr(rig.first, field), changes)})
    with contextlib.suppress(LedgerError):
        marks = books.settle(batch).vote.marks
        paid = records.decode_trades(batch.trades)[marks == vote.PAID]
        assert set(paid.tolist()) <= set(records.decode_trades(rig.first.trades).tolist())
        assert not books.accounts.sum(axis=-1).any()


@settings(max_examples=300)
@given(edits)
def test_no_edit_makes_a_receipt_prove_a_trade_outside_its_block(rig, changes):
    original = check_receipt(rig.receipt, rig.genesis)
    with contextlib.suppress(LedgerError, InputError):
        proven = check_receipt(edited(rig.receipt, changes), rig.genesis)
        fields = ["replica", "buyer", "seller", "task", "price"]
        real = records.decode_trades(rig.first.trades)[fields].tolist()
        assert (*(proven[name] for name in fields[:-1]), proven["price_micro"]) in real
        assert (proven["slot"], proven["seller"]) == (0, original["seller"])


@settings(max_examples=200)
@given(edits)
def test_an_edited_genesis_is_refused_or_has_another_id(rig, changes):
    data = edited(rig.genesis.data[:1000], changes) + rig.genesis.data[1000:]
    with contextlib.suppress(InputError):
        assert (Genesis(data).id == rig.genesis.id) == (data == rig.genesis.data)
