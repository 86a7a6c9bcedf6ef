"""`edgefed ledger` on a real run, which uses the contract in examples/."""

import contextlib
import json
import shutil
import sqlite3
from collections import Counter
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

from edgefed.base.errors import InputError, RunError
from edgefed_ledger.trades import export
from ledger.commands import exported, ledger
from ledger.rig import Rig
from paths import ROOT
from running import SMALL, run_arguments

EXAMPLES = ROOT / "examples"
FEE = "own_contract:FeeContract"


@pytest.fixture(scope="module")
def run(tmp_path_factory, edgefed):
    out = tmp_path_factory.mktemp("commands") / "run"
    settings = SMALL | {"policy": "lru", "market.contract": FEE, "tasks.kinds": 40}
    edgefed(*run_arguments(out, settings), cwd=EXAMPLES)
    return out


def test_the_auditor_loads_only_a_contract_that_the_user_names(run, edgefed):
    refused = edgefed("ledger", "verify", run, cwd=EXAMPLES, expect=2)
    assert "'fee', is not built in" in refused.stderr
    with pytest.raises(InputError, match="pins the contract 'fee', version 1"):
        ledger("verify", run, "--contract", "paper")
    audit = json.loads(
        edgefed("ledger", "verify", run, "--contract", FEE, "--json", cwd=EXAMPLES).stdout
    )
    summary = json.loads((run / "summary.json").read_text())
    assert (audit["trades"], audit["void_trades"]) == (summary["trades"], 0)
    assert (audit["witnesses"], audit["unwitnessed_entries"]) == (3, 0)


def test_a_stored_name_that_looks_like_a_class_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "bait.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("edgefed.contracts.PaperContract.name", "bait:Contract")
    Rig(tmp_path).record(1)
    for command in ("verify", "balances"):
        with pytest.raises(InputError, match="not built in"):
            ledger(command, tmp_path)


def test_exported_prices_and_balances_follow_the_example(run, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    rows, net = exported(run), Counter()
    assert {row["kind"] for row in rows} == {"shared", "joined", "offloaded"}
    for row in rows:
        rate = Decimal("0.1") if row["kind"] == "shared" else Decimal("0.0005")
        exact = rate * int(row["size"]) * (Decimal(row["q"]) / -1000).exp() + 5000
        assert abs(int(row["price_micro"]) - exact) < 1.01
        assert row["seller"] in row["candidates"].split()
        net[int(row["buyer"])] -= int(row["price_micro"])
        net[int(row["seller"])] += int(row["price_micro"])
    nodes = json.loads(ledger("balances", run, "--contract", FEE, "--json"))["nodes"]
    assert [node["balance"] for node in nodes] == [net[node] / 1e6 for node in range(3)]
    assert all(node["net_gain"] > 0 for node in nodes)
    assert "Net gain" in ledger("balances", run, "--contract", FEE)


def test_json_holds_no_infinity(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    copy = shutil.copytree(run, tmp_path / "copy")
    summary = json.loads((copy / "summary.json").read_text())
    summary["nodes"][0]["alone_cost"] = float("inf")
    (copy / "summary.json").write_text(json.dumps(summary))
    nodes = json.loads(ledger("balances", copy, "--contract", FEE, "--json"))["nodes"]
    assert nodes[0]["alone_cost"] is None


def test_filters_and_parquet_give_the_matching_rows(run, tmp_path, monkeypatch):
    every = exported(run)
    monkeypatch.setattr(export, "CHUNK_TRADES", 20)
    filters = ["--node", 1, "--slot", "3-9", "--kind", "Shared", "--kind", "joined"]
    wanted = [
        row
        for row in every
        if "1" in (row["buyer"], row["seller"])
        and 3 <= int(row["slot"]) <= 9
        and row["kind"] != "offloaded"
    ]
    assert exported(run, *filters) == wanted != []
    assert exported(run, "--slot", 999) == []
    ledger("export", run, *filters, "--out", tmp_path / "it's.PARQUET")
    prices = duckdb.read_parquet(str(tmp_path / "it's.PARQUET")).select("price_micro").fetchall()
    assert prices == [(int(row["price_micro"]),) for row in wanted]
    assert [path.name for path in tmp_path.iterdir()] == ["it's.PARQUET"]


def test_void_trades_are_marked_and_reversed_ones_left_out(tmp_path):
    rig = Rig(tmp_path)
    with rig.ledger() as writer:
        writer.open_attempt(1, 0)
        writer.commit([rig.batch(silent=[0]), rig.batch()])
        writer.open_attempt(2, 1)
    rows = exported(tmp_path)
    assert {row["slot"] for row in rows} == {"0"}
    void = next(row for row in rows if row["buyer"] == "0")
    assert (void["paid"], void["void_cause"]) == ("false", "its buyer did not endorse it")
    text = ledger("prove", tmp_path, "--trade", void["trade"], "--out", tmp_path / "receipt")
    assert "Void and unpaid" in text and "Signed by the ledger alone" in text
    paid = next(row for row in rows if row["paid"] == "true")
    text = ledger("prove", tmp_path, "--trade", paid["trade"], "--out", tmp_path / "other")
    assert "Recorded, but" in text and "Paid" not in text
    text = ledger("verify", tmp_path)
    assert "a cut tail or a fork would not show" in text and "may not be the whole ledger" in text
    with pytest.raises(InputError, match="no slot 1"):
        ledger("prove", tmp_path, "--slot", 1)


def test_a_receipt_is_checked_with_only_the_genesis(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(run / "genesis.json", tmp_path)
    for row in exported(run)[::97]:
        ledger("prove", run, "--slot", row["slot"], "--trade", row["trade"])
        receipt = Path(f"receipt-{row['slot']}-{row['trade']}.json")
        proven = json.loads(ledger("check", receipt, "--genesis", "genesis.json", "--json"))
        assert (proven.pop("cosigners"), proven.pop("void_cause")) == ([0, 1, 2], None)
        final = proven.pop("final")
        assert proven.pop("paid") == final
        assert final or row["phase"] == "evaluate"
        assert {key: str(value) for key, value in proven.items()}.items() <= row.items()

    with pytest.raises(RunError, match="another genesis"):
        ledger("check", receipt, "--genesis", Rig(tmp_path / "other").folder)
    fields = json.loads(receipt.read_text())
    for key in ("block_records", "header"):
        receipt.write_text(json.dumps(fields | {key: "BBBB" + fields[key][4:]}))
        with pytest.raises(RunError, match="The receipt is false"):
            ledger("check", receipt, "--genesis", "genesis.json")


def test_a_changed_trade_fails_verify_and_names_the_slot(run, tmp_path, edgefed):
    copy = shutil.copytree(run, tmp_path / "copy")
    with contextlib.closing(sqlite3.connect(copy / "ledger.sqlite")) as db, db:
        (trades,) = db.execute("SELECT trades FROM entries WHERE position = 8").fetchone()
        changed = trades[:28] + bytes([trades[28] ^ 1]) + trades[29:]
        db.execute("UPDATE entries SET trades = ? WHERE position = 8", [changed])
    done = edgefed("ledger", "verify", copy, "--contract", FEE, "--json", cwd=EXAMPLES, expect=1)
    assert "slot 7 of attempt 1: trade 0 has the wrong price" in done.stderr
    assert json.loads(done.stdout)["verified"] is False
    with pytest.raises(RunError, match="Slot 7 is damaged"):
        ledger("export", copy)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verify nowhere", "There is no ledger at nowhere. "),
        ("verify .", "There is no ledger at ledger.sqlite. "),
        ("verify RUN --genesis .", "Cannot read the genesis genesis.json"),
        ("verify RUN --checkpoint nowhere", "There is no checkpoint"),
        ("verify RUN --genesis mine.csv", "not an edgefed genesis"),
        ("verify mine.csv", "not an edgefed ledger"),
        ("export RUN --out mine.csv", "already exists"),
        ("export RUN --out trades.xlsx", r"\.csv or \.parquet"),
        ("export RUN --out nowhere/trades.csv", "does not exist"),
        ("export RUN --slot 9-3", "rising range"),
        ("export RUN --node 3", "from 0 to 2"),
        ("prove RUN --out mine.csv", "already exists"),
        ("prove RUN --slot 2 --trade 9999", "no trade 9999"),
        ("check mine.csv --genesis RUN", "not a receipt"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(run, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("mine.csv").write_text("my own work")
    with pytest.raises(InputError, match=message):
        ledger(*[run if word == "RUN" else word for word in arguments.split()])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my own work"]
