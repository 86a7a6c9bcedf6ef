"""Tampering with a stored ledger, by someone without its key and by someone with it."""

import hashlib
import itertools
import random
import shutil

import numpy as np
import pytest

from edgefed.base.errors import EdgefedError, InputError
from edgefed.market import vote
from edgefed_ledger.audit import audit_run
from edgefed_ledger.reader import open_reader
from edgefed_ledger.trades.entries import blocks_root
from edgefed_protocol.log import merkle, records
from edgefed_protocol.log.checkpoint import sign_checkpoint
from edgefed_protocol.log.records import LedgerError
from ledger.rig import Rig
from ledger.tampering import assert_every_changed_byte_fails, execute


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def rewrite_last_slot(rig, change, *, with_key):
    """Change the last slot's trades and marks; with the key, also make all its hashes fit."""
    with open_reader(rig.path) as reader:
        last = list(reader.slots())[-1]
        frontier = merkle.Frontier.of(reader.store.subtree, last.position)
    trades, marks = change(last.trades, last.marks.copy())
    entry = last.entry._replace(trades=records.encode_trades(trades), marks=marks.tobytes())
    if with_key:
        root = blocks_root(entry.trades, entry.marks)
        header = last.header._replace(trades=len(trades), blocks_root=root).encode()
        entry = entry._replace(header=header, subtrees=frontier.append(merkle.leaf_hash(header)))
        checkpoint = sign_checkpoint(rig.genesis, rig.keys("ledger"), frontier.size, frontier.root)
        execute(rig.path, "UPDATE head SET checkpoint = ?", checkpoint)
        execute(rig.path, "DELETE FROM cosignatures")
        shutil.rmtree(rig.folder / "checkpoints", ignore_errors=True)
    execute(rig.path, "REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", last.position, *entry)


def changed(trades, marks):
    trades["task"][-1] += 1
    return trades, marks


def overpriced(trades, marks):
    trades["price"][4] += 1
    return trades, marks


def made_up(trades, marks):
    trades = np.append(trades, trades[-1:])
    return changed(trades, np.append(marks, marks[-1:]))


def unpaid(trades, marks):
    marks[4] = vote.TOO_FEW
    return trades, marks


def rearranged(order):
    def change(trades, marks):
        places = [*order, *range(3, len(trades))]
        return trades[places], marks[places]

    return change


@pytest.mark.parametrize(
    ("change", "cause", "cause_with_key"),
    [
        (changed, "a trade or its mark was changed", "did not sign these trades"),
        (rearranged([0, 2]), "a trade was dropped", "did not sign these trades"),
        (made_up, "a trade was added", "did not sign these trades.*made up"),
        (rearranged([0, 2, 1]), "trade 2 is out of order", None),
        (rearranged([0, 1, 1, 2]), "trade 2 repeats the one before it", None),
        (overpriced, "trade 4 has the wrong price", None),
        (unpaid, "a trade or its mark was changed", "trade 4 is marked void, though it has"),
    ],
)
@pytest.mark.parametrize("with_key", [False, True])
def test_a_tampered_trade_is_named(rig, change, cause, cause_with_key, with_key):
    rig.record(3)
    rewrite_last_slot(rig, change, with_key=with_key)
    expected = (with_key and cause_with_key) or cause
    with pytest.raises(LedgerError, match=f"at slot 2 of attempt 1: .*{expected}"):
        audit_run(rig.folder)


@pytest.mark.parametrize(
    "mark", [vote.TOO_FEW, vote.BUYER_SILENT, vote.SELLER_SILENT, vote.UNDERCUT]
)
def test_a_ledger_that_pays_a_void_trade_is_caught(tmp_path, mark):
    rig = Rig(tmp_path, training__replicas=16)
    rig.record(1)
    orders, clearing = rig.clear()
    rig.sell_dearer(orders, clearing)
    with rig.ledger() as ledger:
        ledger.commit([rig.endorse(orders, clearing, silent=[] if mark == vote.UNDERCUT else [0])])
    assert audit_run(rig.folder).void_causes[records.MARK_NAMES[mark]] > 0

    def pay(trades, marks):
        marks[marks == mark] = vote.PAID
        return trades, marks

    rewrite_last_slot(rig, pay, with_key=True)
    cause = rf"slot 1 of attempt 1: trade \d+ was paid, though {records.MARK_NAMES[mark]}"
    with pytest.raises(LedgerError, match=cause):
        audit_run(rig.folder)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM entries WHERE position > 3", "slot 3 of attempt 1: .*tail was cut"),
        ("DELETE FROM entries WHERE position = 2", "slot 1 of attempt 1: entry 2 was dropped"),
        (
            "REPLACE INTO entries SELECT 5 - position, subtrees, header, marks, endorsements, "
            "trades FROM entries WHERE position IN (2, 3)",
            "slot 1 of attempt 1: it does not follow",
        ),
        ("UPDATE entries SET marks = 'text' WHERE position = 2", "slot 1 .* wrong type"),
        ("DELETE FROM head", "lost or gained rows"),
        ("CREATE VIEW extra AS SELECT 1", "tables are not a ledger's"),
    ],
)
def test_lost_and_moved_entries_are_named(rig, statement, cause):
    rig.record(5)
    execute(rig.path, statement)
    with pytest.raises(LedgerError, match=cause):
        audit_run(rig.folder)


def test_a_rolled_back_file_is_caught_by_the_nodes_checkpoints(rig):
    rig.record(3)
    old = rig.path.read_bytes()
    with rig.ledger() as ledger:
        ledger.commit([rig.batch(), rig.batch()])
        rig.cosign(ledger, [4])
    rig.path.write_bytes(old)
    with pytest.raises(LedgerError, match=r"slot 3 of attempt 1: .*kept by node-4 .*rolled back"):
        audit_run(rig.folder)
    with rig.ledger() as ledger:
        with pytest.raises(LedgerError, match="rolled back"):
            rig.cosign(ledger, [4])
        with pytest.raises(LedgerError, match="old copy"):
            ledger.open_attempt(2, 5)

    # Alone, the old file is a sound ledger: only a checkpoint from outside can tell.
    kept = (rig.folder / "checkpoints/node-4/ledger.checkpoint").rename(rig.folder / "mine")
    assert audit_run(rig.folder).slots == 3
    with pytest.raises(LedgerError, match="rolled back"):
        audit_run(rig.folder, kept_files=(kept,))


def test_two_histories_shown_to_two_nodes_are_caught_in_either_file(rig):
    rig.record(2)
    fork = shutil.copy(rig.path, rig.folder / "fork.sqlite")
    played = rig.clear()
    for node, path, silent in [(1, rig.path, []), (2, fork, [6])]:
        with rig.ledger(path) as ledger:
            ledger.commit([rig.endorse(*played, silent=silent)])
            rig.cosign(ledger, [node])
    for path, misled in [(rig.path, 2), (fork, 1)]:
        with pytest.raises(LedgerError, match=f"slot 2 .* by node-{misled} is of another history"):
            audit_run(path)
    with rig.ledger() as ledger:
        ledger.commit([rig.batch()])
        rig.cosign(ledger, [1])
        with pytest.raises(LedgerError, match="not proven to extend"):
            rig.cosign(ledger, [2])
    assert rig.witness(2).size == 4


def test_another_runs_ledger_is_caught(rig):
    rig.record(1)
    other = Rig(rig.folder / "other")
    other.record(1)
    shutil.copy(other.path, rig.path)
    with pytest.raises(LedgerError, match=r"genesis in .* is not the one"):
        audit_run(rig.folder)
    (rig.folder / "genesis.json").unlink()
    with pytest.raises(LedgerError, match="another genesis"):
        audit_run(rig.folder)
    with pytest.raises(InputError, match="another run"):
        rig.ledger()


def test_changing_any_byte_of_any_field_fails_the_audit(tmp_path):
    """With no help from the nodes' checkpoints or an outside genesis."""
    small = {"network__nodes": 3, "network__users": 3, "training__replicas": 1}
    rig = Rig(tmp_path, **small)
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        assert ledger.commit([rig.batch(silent=[0]), rig.batch()])[0].marks
        rig.cosign(ledger, [1])
        ledger.open_attempt(2, 1)
    shutil.rmtree(rig.folder / "checkpoints")
    (rig.folder / "genesis.json").unlink()
    assert audit_run(rig.path).reversed_trades

    assert_every_changed_byte_fails(rig.path, rig.world.contract, at_least=2000)


def test_damage_to_the_file_itself_is_reported_or_harmless(rig):
    rig.record(2)
    original, truth = rig.path.read_bytes(), audit_run(rig.path).as_json()
    rng, caught = random.Random(0), 0
    page_headers = itertools.product(range(0, len(original), 8192), range(12))
    for at in [*range(120), *map(sum, page_headers)]:
        rig.path.write_bytes(original[:at] + rng.randbytes(1) + original[at + 1 :])
        try:
            assert audit_run(rig.path, rig.world.contract).as_json() == truth
        except EdgefedError:
            caught += 1
    assert caught > 50


def test_an_audit_changes_nothing_in_the_folder(rig):
    def contents():
        return {p: hashlib.sha256(p.read_bytes()).digest() for p in rig.folder.glob("*.*")}

    rig.record(2)
    before = contents()
    audit_run(rig.folder)
    assert contents() == before


def test_a_live_ledger_is_audited_as_of_one_moment(rig):
    rig.record(3)
    with rig.ledger() as ledger:

        def write_more(done, total):
            ledger.commit([rig.batch()])
            rig.cosign(ledger, [0])

        assert audit_run(rig.folder, progress=write_more).slots == 3
        assert audit_run(rig.folder).slots == 7
