"""The writer: repeats, refusals, reversals and restarts."""

import random

import numpy as np
import pytest

from edgefed.base.errors import InputError, RunError
from edgefed.contracts import FlatContract
from edgefed_ledger.audit import audit_run
from edgefed_ledger.trades import rules
from edgefed_ledger.trades.ledger import Ledger
from edgefed_protocol.log import records
from edgefed_protocol.log.records import LedgerError
from ledger.rig import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def with_first_trade(batch, **fields):
    trades = records.decode_trades(batch.trades)
    for name, value in fields.items():
        trades[name][0] = value
    return batch._replace(trades=records.encode_trades(trades))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda b: with_first_trade(b, price=1), "trade 0 has the wrong price"),
        (lambda b: with_first_trade(b, size=2**62), "too large for the contract"),
        (lambda b: with_first_trade(b, replica=2), "trade 0 .* out of range"),
        (lambda b: with_first_trade(b, buyer=7), "trade 0 .* out of range"),
        (lambda b: with_first_trade(b, price=-1), "trade 0 .* out of range"),
        (lambda b: with_first_trade(b, candidates=0), "seller that is no candidate"),
        (lambda b: with_first_trade(b, candidates=127), "not its buyer's neighbour"),
        (lambda b: b._replace(present=b"\x7e"), "names a node that was absent"),
        (lambda b: b._replace(present=b"\xff"), "does not fit 7 nodes"),
        (lambda b: b._replace(trades=b.trades[:-1]), "whole number of records"),
        (lambda b: b._replace(phase="evaluate"), "phase 'train'"),
        (lambda b: b._replace(slot=2), "where slot 1 of attempt 1 belongs"),
        (lambda b: b._replace(attempt=2), "where slot 1 of attempt 1 belongs"),
        (lambda b: b._replace(slot=0), "other bytes are already stored"),
    ],
)
def test_a_refused_batch_undoes_its_group_and_the_ledger_goes_on(rig, spoil, cause):
    first, second = rig.batch(), rig.batch()
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        with pytest.raises(LedgerError, match=rf"Slot \d of attempt \d: .*{cause}"):
            ledger.commit([first, spoil(second)])
        assert audit_run(rig.folder).slots == 0
        ledger.commit([first, second])
    np.testing.assert_equal(audit_run(rig.folder).balances["train"], rig.market.balances)


def test_a_repeat_gets_its_first_answer_even_after_a_restart_and_a_reversal(rig):
    batch = rig.batch(silent=[0])
    false = records.encode_endorsements({0: bytes(64)})
    batch = batch._replace(endorsements=false + batch.endorsements)
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        first, again = ledger.commit([batch, batch])
    with rig.ledger() as ledger:
        ledger.open_attempt(2, 0)
        ledger.open_attempt(2, 0)
        assert [first] == [again] == ledger.commit([batch])
        assert (ledger.chain.size, ledger.books.accounts.any()) == (3, False)


def test_random_reversals_leave_the_sum_of_the_standing_slots(tmp_path):
    rig, rng = Rig(tmp_path, training__rounds=1), random.Random(0)
    played, standing = [rig.clear() for _ in range(8)], []
    final = 0  # the training round, once the evaluation has begun
    for attempt in range(1, 26):
        with rig.ledger() as ledger:
            del standing[rng.randint(final, len(standing)) :]
            ledger.open_attempt(attempt, len(standing))
            for slot in range(len(standing), rng.randint(len(standing), 4 if attempt < 12 else 8)):
                rig.slot, void = slot + 1, rng.random() < 0.3
                ledger.commit([rig.endorse(*played[slot], attempt, range(7) if void else ())])
                standing.append([] if void else played[slot][1].trades.tolist())
        final = 4 if len(standing) > 4 else final
        expected = {"train": np.zeros((2, 7), int), "evaluate": np.zeros((1, 7), int)}
        for slot, trades in enumerate(standing):
            for _, replica, buyer, seller, *_, price, _ in trades:
                expected["train" if slot < 4 else "evaluate"][replica, [buyer, seller]] += (
                    -price,
                    price,
                )
        if attempt % 3 == 1:
            audit = audit_run(rig.folder, rig.world.contract)
            np.testing.assert_equal(audit.balances, expected)
            assert audit.slots == len(standing)
            assert sum(audit.spent_micro) == sum(t[-2] for trades in standing for t in trades)
    assert audit.reversed_slots > 20


def test_money_cannot_wrap(rig):
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        ledger.books.accounts[:] = rules.MAX_MONEY
        with pytest.raises(LedgerError, match="64-bit"):
            ledger.commit([rig.batch()])


def test_a_second_writer_cannot_fork_the_file(rig):
    rig.record(1)
    played = rig.clear()
    with rig.ledger() as one, rig.ledger() as two:
        one.commit([rig.endorse(*played)])
        with pytest.raises(RunError, match="Another process"):
            two.commit([rig.endorse(*played, silent=[0])])
    assert audit_run(rig.folder).void_trades == 0


def test_only_true_cosignatures_are_stored(rig):
    rig.record(1)
    with rig.ledger() as ledger:
        line = rig.witness(0).cosign(ledger.checkpoint, b"")
        lines = {0: line, 1: line, 2: b"", 3: b"\xff", 99: line}
        assert ledger.add_cosignatures(ledger.checkpoint, lines) == [1, 2, 3, 99]
    assert audit_run(rig.folder).witnesses == 7


def test_the_ledger_needs_its_own_key_and_the_pinned_contract(rig):
    with pytest.raises(InputError, match="not those of this genesis's ledger"):
        Ledger(rig.path, rig.genesis, rig.keys("cloud"), rig.world.contract)

    class Impostor(FlatContract):
        name = "paper"

    with pytest.raises(InputError, match="another name, version or prices"):
        Ledger(rig.path, rig.genesis, rig.keys("ledger"), Impostor(1e-7, 5e-10))
    assert not rig.path.exists()


def test_no_space_left_in_mid_group_loses_nothing_and_the_same_process_recovers(rig):
    rig.record(1)
    batches = [rig.batch() for _ in range(20)]
    with rig.ledger() as ledger:
        # SQLite's own quota fails exactly as a full disk does.
        ledger._store._db.execute("PRAGMA max_page_count = 12")
        with pytest.raises(RunError, match=r"the disk is full\. Free some space"):
            ledger.commit(batches)
        assert audit_run(rig.folder).slots == 1
        ledger._store._db.execute("PRAGMA max_page_count = 100000")
        ledger.commit(batches)
    assert audit_run(rig.folder).slots == 21
