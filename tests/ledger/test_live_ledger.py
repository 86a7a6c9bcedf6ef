"""A live network's ledger: what it pays, its service, its audit and its commands."""

import asyncio
import contextlib
import hashlib
import json
import random
import shutil
import signal
import struct

import duckdb
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from edgefed.base.errors import InputError, RunError
from edgefed.market.messages import OFFLOADED, SHARED
from edgefed_ledger.audit import audit_live_run
from edgefed_ledger.deliveries import books, export
from edgefed_ledger.reader import open_reader
from edgefed_protocol.ledger_client import LiveLedgerClient
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Delivery, Dispute, Statement
from edgefed_protocol.wire import ledger_pb2 as wire
from ledger.commands import exported, ledger
from ledger.live_rig import LiveRig, digest, with_rig
from ledger.service_process import Service
from ledger.tampering import assert_every_changed_byte_fails, execute


def signed(rig, number=0, signers=(0, 1), price_micro=100_000):
    line = Delivery(bytes(16), SHARED, digest(0), digest(1), 10**6, 0, price_micro)
    statement = Statement(0, 1, number, 0, line.encode())
    message = statement.message(rig.genesis)
    buyer, seller = (rig.keys(f"node-{node}").sign(message) for node in signers)
    return statement._replace(buyer_signature=buyer, seller_signature=seller).encode()


def disputed(rig, signer=0, origin=2, own_hash=bytes(32)):
    provenance = rig.nodes[origin].sign_result(digest(0), digest(1))
    dispute = Dispute(0, digest(0), digest(1), provenance, own_hash)
    return dispute._replace(signature=rig.keys(f"node-{signer}").sign(dispute.message(rig.genesis)))


async def some_trade(rig):
    for task in range(6):
        rig.trade(task % 3, (task + 1) % 3, task, q=100 * task)
        rig.trade(0, 2, task, 10**8, OFFLOADED)
        if task % 3 == 2:
            await rig.settle()
    await rig.nodes[0].dispute(*disputed(rig)[1:5])
    await rig.settle()


@with_rig
async def test_only_the_next_statement_with_both_signatures_and_true_prices_is_paid(rig):
    other = LiveRig(rig.folder / "other")
    with contextlib.closing(other):
        unsound = [signed(other), signed(rig, 1), signed(rig, price_micro=1), signed(rig)[:-1], b""]
    unsound += [signed(rig, signers=(0, 0)), signed(rig, signers=(1, 1))]
    rig.ledger.hand_in(1, wire.HandIn(statements=unsound))
    assert audit_live_run(rig.folder).trades == 0
    for _ in range(2):
        rig.ledger.hand_in(2, wire.HandIn(statements=[*unsound, signed(rig), signed(rig)] * 2))
        rig.restart_ledger()
        audit = audit_live_run(rig.folder)
        assert (audit.statements, audit.spent_micro) == (2, [200_000, 0, 0])


@with_rig
async def test_a_dispute_needs_both_signatures_and_two_results(rig):
    true = disputed(rig)
    false = [disputed(rig, signer=1), disputed(rig, origin=0), disputed(rig, own_hash=digest(1))]
    framing = true._replace(result_hash=digest("never signed"))
    false.append(framing._replace(signature=rig.keys("node-0").sign(framing.message(rig.genesis))))
    rig.ledger.hand_in(0, wire.HandIn(disputes=[each.encode() for each in false]))
    assert audit_live_run(rig.folder).disputes == []
    rig.ledger.hand_in(0, wire.HandIn(disputes=[true.encode()] * 2))
    assert len(audit_live_run(rig.folder).disputes) == 1


@pytest.mark.parametrize(
    ("waived", "terms", "cause"),
    [
        ((Statement, "check_signature"), {"signers": (1, 1)}, "node 0 did not sign statement 1"),
        ((books, "check_prices"), {"price_micro": 7}, "trade 0 has the wrong price"),
        ((books.LiveBooks, "next_number"), {"number": 0}, "stands where statement 1 belongs"),
    ],
)
@with_rig
async def test_a_ledger_that_breaks_a_rule_fails_its_audit(rig, monkeypatch, waived, terms, cause):
    rig.ledger.hand_in(0, wire.HandIn(statements=[signed(rig)]))
    with monkeypatch.context() as dishonest:
        dishonest.setattr(*waived, lambda *_: 0)
        rig.ledger.hand_in(0, wire.HandIn(statements=[signed(rig, **{"number": 1} | terms)]))
    with pytest.raises(LedgerError, match=f"at slot 1: .*{cause}"):
        audit_live_run(rig.folder)


@with_rig
async def test_changing_any_byte_or_cutting_the_tail_fails_the_audit(rig):
    rig.trade(0, 1)
    await rig.sign(0)
    await rig.nodes[0].dispute(*disputed(rig)[1:5])
    for _ in range(2):
        await rig.record(0)
    rig.ledger.close()
    alone = rig.folder / "alone"
    alone.mkdir()
    assert_every_changed_byte_fails(
        shutil.copy(rig.path, alone / "ledger.sqlite"), rig.contract, at_least=1000
    )
    execute(rig.path, "DELETE FROM entries")
    with pytest.raises(LedgerError, match="tail was cut"):
        audit_live_run(rig.folder)


@with_rig
async def test_a_statement_can_be_read_with_the_manual_and_other_libraries(rig):
    provenance = rig.sell(0, 1, "task")[2]
    rig.trade(0, 1, "task", q=1000)
    await rig.settle()
    with open_reader(rig.path) as reader:
        _, header, _, stored = reader.store.entry(books.LiveEntry, 0)
    ledger_id = hashlib.sha256(rig.genesis.data).digest()
    keys = json.loads(rig.genesis.data)["node_keys"]
    keys = [Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)) for key in keys]

    length, *start, _, _, kind, task, result, size, q, price, by_buyer, by_seller = struct.unpack(
        ">I HHQq 16sB32s32sqHq 64s64s", stored
    )
    assert (length, start, task) == (len(stored) - 4, [0, 1, 0], digest("task"))
    assert (kind, size, q, price) == (3, 10**6, 1000, 36_788)  # 100,000 / e
    message = b"edgefed statement v1\n" + ledger_id + hashlib.sha256(stored[4:-128]).digest()
    keys[0].verify(by_buyer, message)
    keys[1].verify(by_seller, message)
    assert header[:65] == b"\2" + ledger_id + hashlib.sha256(b"\0" + stored[4:]).digest()
    assert provenance[:2] == b"\0\1"
    keys[1].verify(provenance[2:], b"edgefed result v1\n" + ledger_id + task + result)


@with_rig
async def test_the_commands_agree_with_each_other(rig, monkeypatch):
    assert exported(rig.folder) == []
    await some_trade(rig)
    monkeypatch.chdir(rig.folder)
    rows = exported(".")
    assert len({row["delivery"] for row in rows}) == 12
    text = ledger("verify", ".")
    assert "12 deliveries in 8 statements" in text
    assert "node 0 computed another result than node 2 signed" in text
    assert json.loads(ledger("verify", ".", "--json"))["trades"] == 12
    assert "Purchases" in ledger("balances", ".")
    for node in json.loads(ledger("balances", ".", "--json"))["nodes"]:
        sales = [int(row["price_micro"]) for row in rows if row["seller"] == str(node["node"])]
        assert (node["sales"], node["earned"]) == (len(sales), sum(sales) / 1e6)

    monkeypatch.setattr(export, "CHUNK_TRADES", 2)
    wanted = [r for r in rows if "1" in (r["buyer"], r["seller"]) and int(r["slot"]) >= 1]
    assert exported(".", "--node", 1, "--slot", "1-99", "--kind", "shared") == wanted != []
    ledger("export", ".", "--out", "all.parquet")
    tasks = duckdb.read_parquet("all.parquet").select("task").fetchall()
    assert tasks == [(row["task"],) for row in rows]

    for row in rows:
        assert "Paid." in ledger("prove", ".", "--slot", row["slot"], "--trade", row["trade"])
        receipt = rig.folder / f"receipt-{row['slot']}-{row['trade']}.json"
        proven = json.loads(ledger("check", receipt, "--genesis", "genesis.json", "--json"))
        assert all(str(proven[key]).lower() == row[key] for key in row.keys() - {"trade"})
        assert proven["cosigners"]
    with pytest.raises(InputError, match="no trade 99 in slot 0"):
        ledger("prove", ".", "--slot", 0, "--trade", 99)
    fields = json.loads(receipt.read_text())
    for change in [{"line": 99}, *({k: "BBBB" + fields[k][4:]} for k in ("statement", "header"))]:
        receipt.write_text(json.dumps(fields | change))
        with pytest.raises(RunError, match="The receipt is false"):
            ledger("check", receipt, "--genesis", "genesis.json")


@with_rig
async def test_the_service_pays_once_across_kills_and_serves_only_the_cloud(rig):
    rig.ledger.close()
    rng = random.Random(0)

    async def record(node):
        request = await rig.nodes[node].hand_in()
        await rig.nodes[node].confirm(await client.hand_in(node, request))

    with contextlib.closing(Service(rig, rig.path)) as service:
        client = LiveLedgerClient(service.address, rig.keys("cloud"), 60)
        service.start()
        for _ in range(8):
            for node in range(3):
                rig.trade(node, (node + 1) % 3)
                await rig.sign(node)
            calls = asyncio.gather(*map(record, range(3)))
            await asyncio.sleep(rng.uniform(0, 0.006))
            service.stop(signal.SIGKILL)
            service.start()
            await calls
        with pytest.raises(RunError, match="hand-in is malformed"):
            await client.hand_in(0, b"\xff")
        with pytest.raises(RunError, match="no node 3"):
            await client.hand_in(3, b"")
        direct = LiveLedgerClient(service.address, rig.keys("node-0"), 60)
        with pytest.raises(RunError, match="Only the cloud"):
            await direct.hand_in(0, b"")
        await direct.close()
        await client.close()
    assert audit_live_run(rig.folder).spent_micro == [800_000] * 3
