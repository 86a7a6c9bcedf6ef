"""A live node's payments, among honest, crashing and dishonest partners."""

import asyncio
import random
import shutil
import time
from collections import Counter

import pytest

from edgefed.base.errors import InputError, RunError
from edgefed.market.messages import JOINED, OFFLOADED, SHARED
from edgefed_ledger.audit import audit_live_run
from edgefed_node.payments import MAX_MESSAGE_BYTES, Payments, Refused, payments, settlement
from edgefed_protocol.log.accounts import join_frames, split_frames
from edgefed_protocol.log.records import LedgerError
from edgefed_protocol.log.statements import Delivery, Statement
from edgefed_protocol.wire import ledger_pb2 as wire
from ledger.commands import exported
from ledger.live_rig import CONTRACT, digest, with_rig

ALLOWED_PURCHASES = 200  # the default 20 credits, at the rig's 0.1 each


@pytest.fixture
def clock(monkeypatch):
    now_s = [1e9]
    monkeypatch.setattr(time, "time", lambda: now_s[0])
    return now_s


def take_without_paying(rig, buyer, seller):
    """Returns how many deliveries it got."""
    for taken in range(10_000):
        try:
            rig.sell(buyer, seller)
        except Refused:
            return taken
    raise AssertionError("the seller never stopped")


@pytest.mark.parametrize("seed", range(3))
@with_rig
async def test_crashes_and_lost_messages_pay_each_signed_delivery_once(rig, seed):
    rng, in_memory, due = random.Random(seed), [[], [], []], []
    for step in range(500):
        node, other = rng.sample(range(3), 2)
        own, choice = rig.nodes[node], rng.random()
        if choice < 0.5:
            kind, q = rng.choice([SHARED, JOINED, OFFLOADED]), rng.randint(0, 1000)
            sale = rig.sell(node, other, step % 7, rng.randrange(10**6), kind, q)
            price = own.buy(*sale).price_micro
            in_memory[node].append((sale[1][:16].hex(), node, other, price))
        elif choice < 0.72:
            messages = await own.statements()
            due, in_memory[node] = due + in_memory[node], []
            for seller, message in messages.items():
                for _ in range(rng.randint(0, 2)):  # lost, or sent twice
                    reply = await rig.nodes[seller].countersign(node, message)
                    if rng.random() < 0.6:
                        await own.accept(seller, reply)
        elif choice < 0.94:
            reply = rig.answer(node, await own.hand_in())
            if rng.random() < 0.6:
                await own.confirm(reply)
        elif choice < 0.98:
            rig.crash(node)
            in_memory[node] = []
        else:
            rig.restart_ledger()
    await rig.settle()
    due += [each for own in in_memory for each in own]

    rows = exported(rig.folder)
    paid = [(r["delivery"], int(r["buyer"]), int(r["seller"]), int(r["price_micro"])) for r in rows]
    assert sorted(paid) == sorted(due)
    assert len(due) > 150
    audit = audit_live_run(rig.folder)
    for node, own in enumerate(rig.nodes):
        assert audit.spent_micro[node] == own.spent_micro == sum(d[3] for d in due if d[1] == node)
        assert (
            audit.earned_micro[node] == own.earned_micro == sum(d[3] for d in due if d[2] == node)
        )
        assert not wire.HandIn.FromString(await own.hand_in()).statements
    assert (audit.witnesses, audit.unwitnessed_entries) == (3, 0)


@pytest.mark.parametrize("handing_in", [0, 1])
@with_rig
async def test_either_party_alone_gets_a_statement_paid(rig, handing_in):
    rig.trade(0, 1)
    await rig.sign(0)
    await rig.record(handing_in)
    assert audit_live_run(rig.folder).earned_micro == [0, 100_000, 0]


@with_rig
async def test_a_buyer_that_never_signs_is_stopped_even_across_a_restart(rig, clock):
    assert take_without_paying(rig, 0, 1) == ALLOWED_PURCHASES
    assert rig.nodes[1].unpaid_micro() == {0: 20_000_000}
    assert (rig.nodes[1].may_sell_to(0), rig.nodes[1].may_sell_to(2)) == (False, True)
    await rig.nodes[1].statements()
    rig.crash(1)
    assert not rig.nodes[1].may_sell_to(0)
    clock[0] += 1  # enough to refill part of one price
    assert take_without_paying(rig, 0, 1) == 0
    assert not rig.nodes[1].may_sell_to(0)
    clock[0] += 360
    assert take_without_paying(rig, 0, 1) == ALLOWED_PURCHASES // 10
    clock[0] += 10**6
    assert take_without_paying(rig, 0, 1) == ALLOWED_PURCHASES


@with_rig
async def test_lost_answers_and_crashes_do_not_add_up_against_an_honest_buyer(rig, clock):
    for minute in range(100):
        clock[0] += 60
        for _ in range(3):  # 30 credits in all, which is more than the allowance
            rig.sell(0, 1)
        for _ in range(20):
            rig.trade(0, 1)
        if minute % 10 == 0:
            await rig.nodes[1].statements()
            rig.crash(1)
        await rig.sign(0)
    assert rig.nodes[1].unpaid_micro() == {0: 300_000}


@with_rig
async def test_a_result_dearer_than_the_allowance_is_sold_one_at_a_time(rig):
    rig.trade(0, 1, bits=10**9)
    with pytest.raises(Refused, match="allowance"):
        rig.trade(0, 1, bits=10**9)
    await rig.sign(0)
    assert rig.trade(0, 1, bits=10**9).price_micro == 100_000_000


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"price_micro": 99_999}, "not the contract's"),
        ({"size": 2 * 10**6, "price_micro": 200_000}, "not for the result"),
        ({"task": digest("other")}, "not for the result"),
        ({"kind": OFFLOADED, "size": 10**9, "price_micro": 500_000}, "order allows 200,000"),
        ({"kind": OFFLOADED, "size": 2**62}, "too large"),
        ({"q": 1001}, "out of range"),
    ],
)
@with_rig
async def test_a_buyer_does_not_sign_for_a_false_delivery_note(rig, changes, cause):
    seller, note, *rest, _ = rig.sell(0, 1)
    with pytest.raises(Refused, match=cause):
        rig.nodes[0].buy(seller, Delivery.decode(note)._replace(**changes).encode(), *rest, 200_000)
    assert await rig.nodes[0].statements() == {}


@with_rig
async def test_a_seller_does_not_charge_more_than_the_order_allows(rig):
    with pytest.raises(Refused, match="order allows 99,999"):
        rig.nodes[1].sell(0, SHARED, digest(0), digest(1), 10**6, 0, 99_999)
    assert rig.nodes[1].unpaid_micro() == {}


@with_rig
async def test_a_seller_signs_only_its_own_deliveries_and_each_number_once(rig, clock):
    def offer(lines, number=0, signer="node-0"):
        statement = Statement(0, 1, number, 0, b"".join(lines))
        signature = rig.keys(signer).sign(statement.message(rig.genesis))
        message = join_frames([statement._replace(buyer_signature=signature).encode()])
        return rig.nodes[1].countersign(0, message)

    first, second, for_another = rig.sell(0, 1)[1], rig.sell(0, 1)[1], rig.sell(2, 1)[1]
    cheaper = Delivery.decode(first)._replace(size=10, price_micro=1).encode()
    for refused, cause in [
        (lambda: offer([cheaper]), "not made on those terms"),
        (lambda: offer([for_another]), "not made on those terms"),
        (lambda: offer([first, first]), "lists a delivery twice"),
        (lambda: offer([first], signer="node-2"), "node 0 did not sign"),
        (lambda: rig.nodes[1].countersign(0, b"nonsense"), "cut short"),
        (lambda: rig.nodes[1].countersign(0, bytes(MAX_MESSAGE_BYTES + 4)), "too long"),
    ]:
        with pytest.raises(Refused, match=cause):
            await refused()
    assert await offer([first], number=1) == b""
    assert await offer([first]) == await offer([first]) != b""
    assert await offer([second]) == b""
    assert rig.nodes[1].unpaid_micro()[0] == 100_000  # for the second delivery


@with_rig
async def test_a_buyer_keeps_no_false_countersignature(rig):
    rig.trade(0, 1)
    messages = await rig.nodes[0].statements()
    with pytest.raises(Refused, match="node 1 did not sign"):
        await rig.nodes[0].accept(1, join_frames([bytes(72)]))
    with pytest.raises(Refused, match="it sent statement 0 of node 0's"):
        await rig.nodes[1].countersign(2, messages[1])
    assert await rig.nodes[0].statements() == messages


@with_rig
async def test_bytes_that_nobody_signed_cut_their_seller_off_for_good(rig):
    sale = rig.sell(0, 1)
    sale[4] = digest("other bytes arrived")
    with pytest.raises(Refused, match="Node 1 is cut off"):
        rig.nodes[0].buy(*sale)
    assert await rig.nodes[0].statements() == {}
    rig.crash(0)
    assert [rig.nodes[0].may_buy_from(node) for node in (1, 2)] == [False, True]


@with_rig
async def test_a_dispute_blames_the_node_that_computed_and_not_the_one_that_resold(rig):
    sale = rig.sell(0, 1)
    sale[2] = provenance = rig.nodes[2].sign_result(*sale[3:5])
    assert rig.nodes[0].buy(*sale).origin == 2
    assert await rig.nodes[0].dispute(*sale[3:5], provenance, digest("the truth")) == 2
    await rig.nodes[0].statements()
    rig.crash(0)
    with pytest.raises(Refused, match="Node 2 is cut off"):
        rig.nodes[0].buy(*sale)
    assert rig.nodes[0].cut_off == {2}
    await rig.settle()
    audit = audit_live_run(rig.folder)
    assert audit.disputes == [{"accuser": 0, "accused": 2, "task": digest(0).hex()}]
    assert audit.earned_micro == [0, 100_000, 0]


@with_rig
async def test_the_first_ten_purchases_are_checked_and_then_one_in_a_hundred(rig, monkeypatch):
    monkeypatch.setattr(payments.secrets, "randbelow", random.Random(0).randrange)
    checks = [rig.nodes[0].should_check(1) for _ in range(20_010)]
    assert all(checks[:10])
    assert 150 < sum(checks[10:]) < 250
    assert rig.nodes[0].should_check(2)


@with_rig
async def test_a_node_forgets_nothing_without_proof(rig):
    rig.trade(0, 1)
    rig.trade(2, 1)
    await rig.sign(2)
    await rig.record(2)
    await rig.sign(0)
    request = await rig.nodes[0].hand_in()
    withheld = wire.Recorded.FromString(rig.answer(0, b""))
    await rig.nodes[0].confirm(withheld.SerializeToString())
    withheld.account = wire.Recorded.FromString(rig.answer(0, request)).account
    for reply in (withheld.SerializeToString(), rig.answer(1, b""), b"\xff"):
        with pytest.raises(LedgerError):
            await rig.nodes[0].confirm(reply)
    assert len(wire.HandIn.FromString(await rig.nodes[0].hand_in()).statements) == 1


@with_rig
async def test_a_node_notices_a_ledger_that_was_rolled_back(rig):
    rig.ledger.close()
    old = rig.path.read_bytes()
    rig.ledger = rig.open_ledger()
    rig.trade(0, 1)
    await rig.settle()
    rig.ledger.close()
    rig.path.write_bytes(old)
    rig.ledger = rig.open_ledger()
    with pytest.raises(LedgerError, match="rolled back"):
        await rig.record(1)
    with pytest.raises(LedgerError, match="rolled back"):
        audit_live_run(rig.folder)


@pytest.mark.parametrize("node", [0, 1])
@with_rig
async def test_a_node_that_lost_its_files_carries_on_from_the_ledger(rig, node):
    for _ in range(2):
        rig.trade(0, 1)
        await rig.settle()
    await rig.nodes[node].close()
    shutil.rmtree(rig.folder / f"checkpoints/node-{node}")
    rig.nodes[node] = rig.open_node(node)
    await rig.record(node)
    rig.trade(0, 1)
    await rig.settle()
    assert audit_live_run(rig.folder).trades == 3


@with_rig
async def test_a_backlog_is_split_into_messages_and_stops_trade_at_its_limit(rig, monkeypatch):
    for module in (payments, settlement):
        monkeypatch.setattr(module, "MAX_UNRECORDED_STATEMENTS", 4)
    seller, *sale = rig.sell(0, 1, bits=0)
    for _ in range(14_000):
        note = rig.nodes[1].sell(0, SHARED, *sale[2:4], 0, 0, 0)
        rig.nodes[0]._settlement.acknowledged.append((seller, Delivery.decode(note)))
    (message,) = (await rig.nodes[0].statements()).values()
    assert len(message) <= MAX_MESSAGE_BYTES
    assert len(split_frames(message)) == 3
    assert (rig.nodes[0].may_buy_from(1), rig.nodes[0].may_buy_from(2)) == (False, True)
    await rig.settle()
    await rig.sign(0)
    assert rig.nodes[0].may_buy_from(1)
    assert audit_live_run(rig.folder).trades == 14_000


@with_rig
async def test_a_full_disk_and_cancelled_steps_lose_no_purchase(rig):
    for task in range(150):
        rig.trade(0, 1, task)
    database = rig.nodes[0]._journal._db
    database.execute("PRAGMA max_page_count = 1")  # SQLite's own quota fails as a full disk does
    with pytest.raises(RunError, match=r"payments\.sqlite: the disk is full"):
        await rig.nodes[0].statements()
    database.execute("PRAGMA max_page_count = 100000")
    for task in range(150, 170):
        rig.trade(0, 1, task)
        step = asyncio.create_task(rig.sign(0))
        await asyncio.sleep(task % 5 / 2000)
        step.cancel()
    await rig.settle()
    assert Counter(row["task"] for row in exported(rig.folder)) == {
        digest(task).hex(): 1 for task in range(170)
    }


@with_rig
async def test_a_node_refuses_another_nodes_files_and_keys(rig):
    with pytest.raises(InputError, match="belongs to another node or run"):
        Payments(rig.folder / "checkpoints/node-0", rig.genesis, rig.keys("node-1"), CONTRACT)
    with pytest.raises(InputError, match="belong to no node"):
        Payments(rig.folder / "other", rig.genesis, rig.keys("cloud"), CONTRACT)
