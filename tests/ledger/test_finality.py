"""When a round can no longer be reversed, and when a ledger is known to be whole."""

import json
import shutil
from pathlib import Path

import pytest

from edgefed_ledger.audit import audit_run
from edgefed_ledger.log.receipts import prove_header
from edgefed_ledger.reader import open_reader
from edgefed_ledger.receipts import check_receipt, make_receipt
from edgefed_ledger.trades.finality import Finality
from edgefed_protocol.log.genesis import Genesis, load_genesis
from edgefed_protocol.log.records import LedgerError
from ledger.rig import Rig
from ledger.tampering import execute
from paths import ROOT


@pytest.fixture
def rig(tmp_path):
    """Slots 0 to 3 and 4 to 7 are rounds of training, and the evaluation starts at 8."""
    rig = Rig(tmp_path, training__rounds=2)
    rig.played = [rig.clear() for _ in range(10)]
    return rig


def play(rig, ledger, slots):
    """As a new attempt."""
    attempt = ledger.books.attempt + 1
    ledger.open_attempt(attempt, slots.start)
    for slot in slots:
        rig.slot = slot + 1
        ledger.commit([rig.endorse(*rig.played[slot], attempt)])


def receipt_for(rig, slot):
    with open_reader(rig.path) as reader:
        return make_receipt(reader, slot, 0)


def paid_slots(rig, slots):
    receipts = {slot: receipt_for(rig, slot).encode() for slot in range(slots)}
    return [slot for slot, data in receipts.items() if check_receipt(data, rig.genesis)["paid"]]


def test_a_receipt_says_paid_exactly_when_the_ledger_refuses_to_reverse(rig):
    with rig.ledger() as ledger:
        play(rig, ledger, range(4))
        assert paid_slots(rig, 4) == []
        play(rig, ledger, range(4, 4))  # the next round is opened, but has not begun
        assert paid_slots(rig, 4) == []
        play(rig, ledger, range(2, 5))
        assert paid_slots(rig, 5) == [0, 1, 2, 3]
        play(rig, ledger, range(4, 4))  # reversing that slot does not reopen the round before
        assert paid_slots(rig, 4) == [0, 1, 2, 3]
    with rig.ledger() as ledger:
        for first_slot in range(4):
            with pytest.raises(LedgerError, match="those before 4 are final"):
                ledger.open_attempt(5, first_slot)
        play(rig, ledger, range(4, 8))
        with pytest.raises(LedgerError, match="before the evaluation"):
            ledger.close_books()
        play(rig, ledger, range(8, 10))
        play(rig, ledger, range(8, 10))
        assert paid_slots(rig, 10) == [*range(8)]
        assert not audit_run(rig.folder).whole
        ledger.close_books()
    with rig.ledger() as ledger:
        ledger.close_books()
        with pytest.raises(LedgerError, match="closed"):
            play(rig, ledger, range(8, 10))
        with pytest.raises(LedgerError, match="closed"):
            ledger.commit([rig.batch(attempt=7)])
    assert paid_slots(rig, 10) == [*range(10)]
    audit = audit_run(rig.folder)
    assert (audit.whole, audit.slots, audit.reversed_slots) == (True, 10, 5)


def test_the_audit_fails_a_ledger_that_reversed_a_final_round(rig, monkeypatch):
    with rig.ledger() as ledger:
        play(rig, ledger, range(5))
        with monkeypatch.context() as dishonest:
            dishonest.setattr(Genesis, "round_start", lambda *_: 0)
            ledger.open_attempt(2, 0)
    with pytest.raises(LedgerError, match=r"opening of attempt 2: .* are final"):
        audit_run(rig.folder)


def test_the_audit_fails_a_ledger_that_went_on_after_closing(rig):
    with rig.ledger() as ledger:
        play(rig, ledger, range(10))
        ledger.close_books()
        ledger.books.closed = False
        ledger.open_attempt(2, 10)
    with pytest.raises(LedgerError, match="books are closed"):
        audit_run(rig.folder)


def test_no_choice_of_true_headers_makes_a_reversed_slot_final(rig):
    with rig.ledger() as ledger:
        play(rig, ledger, range(2))  # at positions 0 to 2
        reversed_receipt = receipt_for(rig, 1)
        play(rig, ledger, range(1, 4))  # 3 to 6
        play(rig, ledger, range(4, 5))  # 7 and 8
    honest = receipt_for(rig, 1).finality
    assert [each.position for each in honest.headers] == [4, 7, 8]
    with open_reader(rig.path) as reader:
        headers = [prove_header(reader.store, position, 9) for position in range(9)]
    for positions in [(2, 8), (2, 7, 8), (2, 3, 7, 8), (2, 7, 7, 8), (2, 2), (2, 3, 6), (4, 7, 8)]:
        forged = Finality(headers=[headers[at] for at in positions], checkpoint=honest.checkpoint)
        receipt = reversed_receipt.model_copy(update={"finality": forged})
        with pytest.raises(LedgerError, match="do not make its slot final"):
            check_receipt(receipt.encode(), rig.genesis)


def test_a_ledger_from_before_closing_entries_verifies_and_gives_receipts(tmp_path):
    run = shutil.copytree(ROOT / "tests/core/format_1", tmp_path / "run")
    genesis, audit = load_genesis(run), audit_run(run)
    assert not audit.whole
    with open_reader(run) as reader:
        receipts = {
            slot.header.kind: make_receipt(reader, slot.header.slot, 0).encode()
            for slot in reader.slots()
            if len(slot.trades)
        }
    paid = {phase: check_receipt(data, genesis)["paid"] for phase, data in receipts.items()}
    assert paid == {"train": True, "evaluate": False}

    old = Path(__file__).with_name("receipt_version_1.json").read_bytes()
    proven = check_receipt(old, genesis)
    assert (json.loads(old)["version"], proven["cosigners"], proven["paid"]) == (1, [0, 1], False)


@pytest.mark.parametrize("slots_before_restart", [0, 4])
def test_a_copy_without_its_wal_is_refused(rig, tmp_path, slots_before_restart):
    if slots_before_restart:
        with rig.ledger() as ledger:
            play(rig, ledger, range(slots_before_restart))
    copy = tmp_path / "copy"
    copy.mkdir()
    with rig.ledger() as ledger:
        play(rig, ledger, range(slots_before_restart, 6))
        shutil.copy(rig.path, copy)
        for _ in range(2):
            with pytest.raises(LedgerError, match=r"not the whole ledger.*ledger\.sqlite-wal"):
                audit_run(copy)
        shutil.copy(f"{rig.path}-wal", copy)
    assert audit_run(copy).slots == 6


def test_a_copy_that_sqlite_made_or_that_has_its_closing_needs_no_wal(rig, tmp_path):
    with rig.ledger() as ledger:
        play(rig, ledger, range(10))
        execute(rig.path, "VACUUM INTO ?", str(tmp_path / "snapshot.sqlite"))
        ledger.close_books()
        execute(rig.path, "PRAGMA wal_checkpoint")
        shutil.copy(rig.path, tmp_path / "closed.sqlite")
    audits = [audit_run(tmp_path / name) for name in ("snapshot.sqlite", "closed.sqlite")]
    assert [(audit.slots, audit.whole) for audit in audits] == [(10, False), (10, True)]


def test_a_ledger_with_no_entries_is_not_called_verified(rig):
    with rig.ledger():
        assert audit_run(rig.folder).slots == 0  # its run is just starting
    with pytest.raises(LedgerError, match="has no entries"):
        audit_run(rig.folder)
