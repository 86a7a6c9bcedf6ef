"""What honest nodes and an honest ledger make of a broker, honest or not."""

import json

import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.market import vote
from edgefed.market.messages import JOINED, OFFLOADED, SHARED
from edgefed_ledger.audit import audit_run
from edgefed_ledger.log.chain import Chain
from edgefed_ledger.reader import open_reader
from edgefed_ledger.trades.books import Books
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.log import records
from edgefed_protocol.log.records import LedgerError
from ledger import commands
from ledger.rig import ROUND_SLOTS, Rig, outcome_of, resort


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


def stored_marks(rig, slot):
    with open_reader(rig.path) as reader:
        return next(reader.slots(range(slot, slot + 1))).marks


def marks_of(rig, batch):
    books = Books(rig.genesis, rig.world.contract, Chain(rig.genesis.id))
    books.open_attempt(1, 0, None)
    return books.settle(batch).vote.marks


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("paper", {}),
        ("crowded", {"market__contract": "flat", "market__refusing": [2, 5]}),
        ("crowded", {"market__credit_limit": 0.5, "network__cache_bits": [0] + [3e6] * 6}),
        ("scarce", {"policy": "greedy", "network__cpu_hz": 5e8, "network__neighbours": 3}),
        ("scarce", {"network__users": [0, 1, 2, 200, 25, 25, 25]}),
        ("paper", {"network__nodes": 65, "tasks__kinds": 20, "network__cache_bits": 1e6}),
    ],
)
def test_an_honest_market_has_no_void_trade_and_the_brokers_balances(tmp_path, preset, changes):
    rig, rng = Rig(tmp_path, preset, **changes), np.random.default_rng(0)
    accounts = {}
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        for _ in range(4 * ROUND_SLOTS):
            batch = rig.batch(absent=rng.choice(7, rng.integers(3), replace=False).tolist())
            assert not ledger.commit([batch])[0].marks
            accounts[batch.phase] = rig.market.balances
    audit = audit_run(rig.folder)
    assert audit.trades > 100
    np.testing.assert_equal(audit.balances, accounts)


def test_marks_and_traffic_match_a_plain_count_of_votes(tmp_path):
    rig, rng = Rig(tmp_path), np.random.default_rng(1)
    neighbours, seen, deliveries, broadcast = rig.genesis.terms.neighbours, set(), 0, 0
    unpaid, failed = [0] * 7, [0] * 7
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        for _ in range(12):
            silent = set(rng.choice(7, rng.integers(4), replace=False).tolist())
            batch, expected = rig.batch(silent=silent), []
            for kind, _, buyer, seller, *_, bitmap in records.decode_trades(batch.trades).tolist():
                named = [n for place, n in enumerate(neighbours[buyer]) if bitmap >> place & 1]
                enough = len(set(named) - silent) / len(named) > 0.667
                expected.append(enough and not {buyer, seller} & silent)
                deliveries, broadcast = deliveries + 1 + len(named), broadcast + 7
                unpaid[buyer] += buyer in silent
                failed[seller] += seller in silent and buyer not in silent
                seen.add((kind, expected[-1]))
            ledger.commit([batch])
            assert (stored_marks(rig, batch.slot) == vote.PAID).tolist() == expected
    assert len(seen) == 6  # every kind of trade, both paid and void
    audit = audit_run(rig.folder)
    nodes = audit.as_json()["nodes"]
    assert [node["unpaid_purchases"] for node in nodes] == unpaid
    assert [node["failed_sales"] for node in nodes] == failed
    assert audit.consensus["candidates"].records == deliveries
    assert audit.consensus["everyone"].records == broadcast
    assert audit.void_causes["too few of its candidates endorsed it"] > 0


@pytest.mark.parametrize("kind", [SHARED, JOINED])
def test_a_dearer_seller_than_a_candidate_voids_the_trade(tmp_path, kind):
    rig = Rig(tmp_path, training__replicas=64, network__users=60)
    rig.record(1)  # caches start alike, so nothing is shared in the first slot
    orders, clearing = rig.clear()
    index = rig.sell_dearer(orders, clearing, kind)
    with rig.ledger() as ledger:
        ledger.commit([rig.endorse(orders, clearing)])
    marks = stored_marks(rig, 1)
    assert np.flatnonzero(marks).tolist() == [index]
    assert marks[index] == vote.UNDERCUT


def made_up(orders, clearing, rig):
    trade = clearing.trades[0]
    trade["task"] = min(set(range(100)) - set(orders[trade["buyer"]]["task"].tolist()))
    trade["kind"], trade["q"] = OFFLOADED, 0
    trade["size"] = rig.world.catalogue.cycles[trade["task"]]
    trade["price"] = rig.world.base_prices[1][trade["task"]]
    return trade


def inflated_size(orders, clearing, rig):
    trade = clearing.trades[0]
    trade["size"] *= 2
    return repriced(trade, clearing, rig)


def false_interest(orders, clearing, rig):
    trade = clearing.trades[0]
    trade["q"] += 100
    return repriced(trade, clearing, rig)


def not_the_price_it_was_told(orders, clearing, rig):
    outcome_of(clearing, clearing.trades[0])["price"] -= 1
    return clearing.trades[0]


def repriced(trade, clearing, rig):
    size, q = np.array([[trade["size"]], [trade["q"]]], np.int64)
    trade["price"] = rig.world.contract.compute_price(size, q)[0]
    outcome_of(clearing, trade)["price"] = trade["price"]
    return trade


@pytest.mark.parametrize(
    ("cheat", "mark"),
    [
        (made_up, vote.BUYER_REJECTS),
        (inflated_size, vote.BUYER_REJECTS),
        (not_the_price_it_was_told, vote.BUYER_REJECTS),
        (false_interest, vote.SELLER_REJECTS),
    ],
)
def test_nodes_reject_a_false_trade_and_only_that_one(rig, cheat, mark):
    orders, clearing = rig.clear()
    index = resort(clearing.trades, cheat(orders, clearing, rig).tolist())
    marks = marks_of(rig, rig.endorse(orders, clearing))
    assert (np.flatnonzero(marks).tolist(), marks[index]) == ([index], mark)


@pytest.mark.parametrize(
    ("cheat", "party", "count"),
    [(made_up, "buyer", "unpaid_purchases"), (false_interest, "seller", "failed_sales")],
)
def test_the_commands_count_a_rejection_against_the_node_that_made_it(rig, cheat, party, count):
    orders, clearing = rig.clear()
    index = resort(clearing.trades, cheat(orders, clearing, rig).tolist())
    with rig.ledger() as writer:
        writer.open_attempt(1, 0)
        writer.commit([rig.endorse(orders, clearing, silent=range(7))])
        writer.open_attempt(2, 0)  # what is reversed counts against nobody
        writer.commit([rig.endorse(orders, clearing, attempt=2)])
    node = clearing.trades[party][index]
    nodes = json.loads(commands.ledger("balances", rig.folder, "--json"))["nodes"]
    assert sum(each["unpaid_purchases"] + each["failed_sales"] for each in nodes) == 1
    assert nodes[node][count] == 1
    assert f"node {node}: 1 {count.split('_')[1]}" in commands.ledger("verify", rig.folder)


def test_one_order_is_not_paid_to_two_sellers(rig):
    orders, clearing = rig.clear()
    trades = clearing.trades
    twin = trades[
        [i for i, each in enumerate(trades["candidates"].tolist()) if each & each - 1][:1]
    ]
    named = [
        node
        for place, node in enumerate(rig.genesis.terms.neighbours[twin["buyer"][0]])
        if int(twin["candidates"][0]) >> place & 1 and node != twin["seller"][0]
    ]
    twin["seller"] = named[-1]
    doubled = np.concatenate([trades, twin])
    resort(doubled, twin[0].tolist())
    marks = marks_of(rig, rig.endorse(orders, clearing._replace(trades=doubled)))
    assert marks[marks != vote.PAID].tolist() == [vote.BUYER_REJECTS]


def test_a_node_that_refuses_to_sell_signs_no_sale(tmp_path):
    rig = Rig(tmp_path, market__refusing=[3])
    rig.market = Rig(tmp_path / "willing").market  # a broker that ignores the refusal
    batch = rig.batch()
    sales = records.decode_trades(batch.trades)["seller"] == 3
    assert set(marks_of(rig, batch)[sales]) == {vote.SELLER_REJECTS}


def test_an_endorsement_counts_only_for_its_own_attempt(rig):
    replayed = rig.batch(attempt=2)._replace(attempt=1)
    assert set(marks_of(rig, replayed)) == {vote.BUYER_SILENT}


@pytest.mark.parametrize(
    "rejections", [b"x", bytes([0, 0, 255, 255, 1, *[0] * 8]), bytes([0, 0, 0, 0, 1, *[0] * 8]) * 2]
)
def test_a_node_that_signs_nonsense_voids_only_what_names_it(tmp_path, rejections):
    rig = Rig(tmp_path)
    orders, clearing = rig.clear()
    batch = rig.endorse(orders, clearing, silent=[0])
    own = records.encode_trades(rig.fills(clearing)[0].trades)
    signature = rig.keys("node-0").sign(
        records.endorsed_message(rig.genesis.id, 1, 0, own, rejections)
    )
    with_nonsense = records.encode_endorsements({0: signature + rejections}) + batch.endorsements
    marks = marks_of(rig, batch._replace(endorsements=with_nonsense))
    assert marks.tolist() == marks_of(rig, batch).tolist()


def test_void_trades_count_against_credit_until_the_next_round(tmp_path):
    """Node 0's sales are void: the broker lets it spend that income, and then takes it back."""
    rig = Rig(tmp_path, market__credit_limit=0.0, training__replicas=16, training__rounds=6)
    on_void_income = 0
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        for slot in range(6 * ROUND_SLOTS):
            paid = ledger.books.accounts[0, :16].copy()
            if slot % ROUND_SLOTS == 0:
                rig.market.balances = paid.copy()
            batch = rig.batch(silent=[0] if slot % 2 == 0 else [])
            trades = records.decode_trades(batch.trades)
            on_void_income += (paid[trades["replica"], trades["buyer"]] < 0).sum()
            ledger.commit([batch])
    assert on_void_income > 0
    assert audit_run(rig.folder).void_trades > 0


def test_a_broker_that_ignores_the_credit_limit_is_refused(tmp_path):
    rig = Rig(tmp_path, market__credit_limit=0.0)
    rig.market = Rig(tmp_path / "unlimited").market
    with rig.ledger() as ledger:
        ledger.open_attempt(1, 0)
        ledger.commit([rig.batch()])
        with pytest.raises(LedgerError, match=r"Slot 1 of attempt 1: trade \d+ .* out of credit"):
            ledger.commit([rig.batch()])


@pytest.mark.parametrize(
    ("changes", "named"),
    [({"market__contract": "flat"}, "contract 'paper'"), ({"seed": 1}, "catalogue_sha256")],
)
def test_a_node_will_not_trade_under_other_terms_than_its_own(rig, changes, named):
    with pytest.raises(InputError, match=named):
        Endorser(Rig(rig.folder / "other", **changes).world, rig.genesis, rig.keys("node-0"))
