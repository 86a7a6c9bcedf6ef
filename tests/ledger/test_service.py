"""The ledger's process and its client, over mutual TLS on loopback."""

import asyncio
import contextlib
import random
import signal
import stat
import time

import grpc
import numpy as np
import pytest

from edgefed.base.errors import InputError, RunError
from edgefed_ledger.audit import audit_run
from edgefed_ledger.reader import open_reader
from edgefed_protocol import ledger_client
from edgefed_protocol.identity import tls
from edgefed_protocol.identity.keys import make_keys
from edgefed_protocol.ledger_client import LedgerClient
from edgefed_protocol.log import records
from edgefed_protocol.wire import ledger_pb2 as wire
from edgefed_protocol.wire.ledger_pb2_grpc import LedgerStub
from ledger.rig import Rig
from ledger.service_process import Service


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, training__rounds=0)


@pytest.fixture
def service(rig):
    other = Rig(rig.folder / "other")
    other.record(1)
    with contextlib.closing(Service(rig, other.path)) as service:
        yield service


def with_client(rig, service, work, patience_s=60):
    async def run():
        client = LedgerClient(service.address, rig.keys("cloud"), rig.genesis, patience_s)
        try:
            return await work(client)
        finally:
            await client.close()

    return asyncio.run(run())


async def submit(client, batch):
    trades = records.decode_trades(batch.trades)
    endorsements = records.decode_endorsements(batch.endorsements)
    await client.submit(*batch[:3], range(7), trades, endorsements)


def test_a_round_is_settled_cosigned_and_kept_across_a_restart(rig, service):
    async def work(client):
        assert (await client.open_attempt(0)).number == 1
        for _ in range(5):
            await submit(client, rig.batch())
        settled = await client.drain([0, 99])
        np.testing.assert_equal(settled.balances["evaluate"], rig.market.balances)
        line = rig.witness(0).cosign(settled.checkpoint, settled.proofs[0])
        assert await client.store_cosignatures(settled.checkpoint, {0: line, 1: line * 99}) == [1]

        assert service.stop() == 0
        assert [path.name for path in rig.folder.glob("ledger.*")] == ["ledger.sqlite"]
        await submit(client, with_void := rig.batch(silent=[2]))
        await asyncio.sleep(0.1)
        service.start()
        later = await client.drain([6])
        assert np.count_nonzero(later.marks[5]) == audit_run(rig.folder).void_trades > 0
        with open_reader(rig.path) as reader:
            stored = {5: list(reader.slots())[5].marks}
        np.testing.assert_equal((settled.marks, later.marks), ({}, stored))
        await submit(client, with_void)  # as if the answer had been lost
        np.testing.assert_equal((await client.drain()).marks, stored)
        rig.witness(0).cosign(later.checkpoint, later.proofs[6])
        attempt = await client.open_attempt(5)
        np.testing.assert_equal(tuple(attempt), (2, settled.balances))
        closed = await client.close_books([later.size])
        rig.witness(0).cosign(closed.checkpoint, closed.proofs[later.size])
        assert (await client.close_books()).size == closed.size == 9
        assert audit_run(rig.folder).whole

    service.start()
    with_client(rig, service, work)


def test_a_refusal_reaches_the_broker(rig, service):
    async def work(client):
        await client.open_attempt(0)
        await submit(client, rig.batch()._replace(slot=1))
        await client.drain()

    service.start()
    with pytest.raises(RunError, match="The ledger refused: Slot 1 of attempt 1"):
        with_client(rig, service, work)


def test_without_a_ledger_the_queue_fills_and_patience_runs_out(rig, service):
    batch, queued = rig.batch(), []

    async def work(client):
        for slot in range(10_000):
            await submit(client, batch._replace(slot=slot))
            queued.append(slot)

    with pytest.raises(RunError, match=r"did not answer for 0\.3 s"):
        with_client(rig, service, work, patience_s=0.3)
    assert len(queued) == ledger_client.MAX_QUEUED_SLOTS


def test_only_this_runs_cloud_is_served(rig, service):
    def outcome(channel, method="Status", request=b""):
        with channel:
            try:
                channel.unary_unary(f"/edgefed.ledger.v1.Ledger/{method}")(request, timeout=20)
            except grpc.RpcError as error:
                return error.code().name
        return "OK"

    def channel(keys, server="ledger"):
        return tls.open_channel(service.address, keys, server)

    def presenting(*key_and_certificate, options=()):
        authority = (rig.keys("cloud").folder / "ca.pem").read_bytes()
        credentials = grpc.ssl_channel_credentials(authority, *key_and_certificate)
        own = dict(tls.channel_options("ledger")) | dict(options)
        return grpc.secure_channel(service.address, credentials, list(own.items()))

    def files(run):
        return [(run / "members/cloud" / name).read_bytes() for name in ("tls.key", "tls.pem")]

    service.start()
    for method in ("Status", "OpenAttempt", "Submit", "CloseBooks", "Cosign"):
        assert outcome(channel(rig.keys("node-0")), method) == "PERMISSION_DENIED"
    assert outcome(presenting()) == "UNAVAILABLE"
    assert outcome(presenting(*files(rig.folder / "other"))) == "UNAVAILABLE"
    assert outcome(channel(rig.keys("cloud"), server="cloud")) == "UNAVAILABLE"
    assert outcome(channel(rig.keys("cloud")), "Submit", b"\xff\xff\xff") != "OK"
    unlimited = presenting(*files(rig.folder), options={"grpc.max_send_message_length": -1})
    assert outcome(unlimited, "Submit", bytes(tls.MAX_MESSAGE_BYTES + 1)) == "RESOURCE_EXHAUSTED"
    assert outcome(presenting(*files(rig.folder))) == "OK"


def test_a_full_disk_is_named_and_loses_nothing(rig, service):
    batches, durable = [rig.batch() for _ in range(40)], []

    async def work(client):
        if not durable:
            await client.open_attempt(0)
        for batch in batches[len(durable) :]:
            await submit(client, batch)
            await client.drain()
            durable.append(batch)

    service.start(max_file_bytes=300_000)
    with pytest.raises(RunError, match=r"Cannot write .*ledger\.sqlite.* limit on file size"):
        with_client(rig, service, work)
    assert 0 < audit_run(rig.folder).slots == len(durable) < 40
    service.stop()
    assert audit_run(rig.folder).slots == len(durable)
    service.start()
    with_client(rig, service, work)
    np.testing.assert_equal(audit_run(rig.folder).balances["evaluate"], rig.market.balances)


def test_two_hundred_kills_lose_and_double_nothing(rig, service):
    rng, batches, acknowledged = random.Random(0), [], {}
    in_flight = unanswered_commits = 0
    for kill in range(200):
        service.start()
        while len(batches) < len(acknowledged) + 12:
            batches.append(rig.batch())
        with tls.open_channel(service.address, rig.keys("cloud"), "ledger") as channel:
            stub = LedgerStub(channel)
            state = stub.OpenAttempt(wire.Opening(attempt=1, first_slot=0), timeout=60)
            assert state.next_slot >= len(acknowledged)
            assert np.frombuffer(state.balances, ">i8").sum() == 0
            unanswered_commits += state.next_slot > len(acknowledged)

            # Overlapping calls that repeat old slots; the kill falls anywhere among them.
            calls, end = [], len(acknowledged)
            for _ in range(4):
                begin, end = max(0, len(acknowledged) - rng.randint(0, 2)), end + rng.randint(1, 3)
                group = [wire.Batch(**batch._asdict()) for batch in batches[begin:end]]
                calls.append((begin, stub.Submit.future(wire.Batches(batches=group), timeout=60)))
            for _, call in calls[: rng.randint(0, 2)]:
                call.exception()
            time.sleep(rng.uniform(0, 0.004))
            service.stop(signal.SIGKILL)
            for begin, call in calls:
                if call.exception():
                    assert call.code() != grpc.StatusCode.FAILED_PRECONDITION, call.details()
                    continue
                for slot, receipt in enumerate(call.result().receipts, begin):
                    assert acknowledged.setdefault(slot, receipt.leaf_hash) == receipt.leaf_hash
            in_flight += any(call.exception() for _, call in calls)
        if kill % 40 == 0:
            assert audit_run(rig.folder).slots >= len(acknowledged)

    async def finish(client):
        for batch in batches[-20:]:
            await submit(client, batch)
        await client.drain()

    service.start()
    with_client(rig, service, finish)
    audit = audit_run(rig.folder)
    np.testing.assert_equal(audit.balances["evaluate"], rig.market.balances)
    with open_reader(rig.path) as reader:
        stored = [slot.entry for slot in reader.slots()]
    assert [entry.trades for entry in stored] == [batch.trades for batch in batches]
    assert {slot: stored[slot].leaf for slot in acknowledged} == acknowledged
    print(f"{in_flight} kills in mid-call, {unanswered_commits} between a commit and its answer")
    assert in_flight > 20


def test_each_member_holds_only_its_own_secrets(tmp_path):
    public = make_keys(tmp_path, 2, {"cloud": ["cloud.example.org", "192.0.2.7"]})
    assert sorted(public) == sorted(path.name for path in tmp_path.iterdir())
    secrets = list(tmp_path.glob("*/*.key"))
    assert len({path.read_bytes() for path in secrets}) == 8
    assert {stat.S_IMODE(path.stat().st_mode) for path in secrets} == {0o600}
    assert not any(b"PRIVATE" in path.read_bytes() for path in tmp_path.glob("*/*.pem"))
    with pytest.raises(InputError, match="already holds keys"):
        make_keys(tmp_path, 2)
