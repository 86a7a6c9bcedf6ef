"""The ledger's speed and size, beside pymerkle and py-evm (`pip install 'edgefed[bench]'`).

The trades are a real slot of the `paper` scenario. They are endorsed before the clock starts, as
nodes do that on their own hosts; the ledger checks all seven signatures of every slot. The last
part measures what payments cost live nodes.
"""

import asyncio
import contextlib
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from edgefed.contracts import PaperContract
from edgefed.market.clearing import open_market
from edgefed.market.fills import FillWriter
from edgefed.market.messages import SHARED
from edgefed.node.node import open_nodes
from edgefed.scenario import load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed_ledger.audit import audit_live_run, audit_run
from edgefed_ledger.deliveries.ledger import LiveLedger
from edgefed_ledger.reader import open_reader
from edgefed_ledger.receipts import check_receipt, make_receipt
from edgefed_ledger.service import serve
from edgefed_ledger.trades.entries import Batch
from edgefed_ledger.trades.ledger import Ledger
from edgefed_node.payments import Payments
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.identity.keys import CLOUD, LEDGER, load_keys, make_keys, node_name
from edgefed_protocol.ledger_client import LedgerClient
from edgefed_protocol.log import records
from edgefed_protocol.log.genesis import make_genesis, make_live_genesis
from edgefed_protocol.wire import ledger_pb2 as wire
from harness import best_seconds, report

SLOTS = {35: 300, 500: 300, 5000: 40}  # by trades a slot
REPEATS = 3
LARGE_SLOTS = 2000  # of 5,000 trades
LIVE_LINES = (5, 250)  # deliveries in a statement
LIVE_STATEMENTS = 200

processes = multiprocessing.get_context("spawn")


class Load:
    """A market that clears `size` trades in every slot."""

    def __init__(self, folder: Path, size: int) -> None:
        changes = {"policy": "lru", "training.rounds": 0, "evaluation.replicas": size // 35 + 1}
        self.world = world = build_world(load_scenario("paper").changed(changes))
        self.folder, self.size = folder, size
        self.genesis = make_genesis(world, make_keys(folder, world.nodes))
        round_, writer = schedule_round(world.scenario, 1), FillWriter(world.catalogue.kinds)
        nodes = open_nodes(world, round_, range(world.nodes))
        market = open_market(world, round_.replicas)
        for node in nodes:
            node.begin(round_, {})
        for slot in range(20):
            self._orders = [node.order(slot) for node in nodes]
            clearing = market.clear(slot, self._orders)
            for node, fill in zip(nodes, writer.fills(clearing), strict=True):
                node.settle(fill)
        chosen = np.random.default_rng(0).choice(len(clearing.trades), size, replace=False)
        self.trades = clearing.trades[np.sort(chosen)]
        self._fills = writer.fills(clearing._replace(trades=self.trades))
        self._endorsers = [
            Endorser(world, self.genesis, load_keys(folder / node_name(node.index)))
            for node in nodes
        ]

    def batches(self, slots: int) -> Iterator[Batch]:
        present = records.encode_present(range(self.world.nodes), self.world.nodes)
        trades = records.encode_trades(self.trades)
        for slot in range(slots):
            endorsements = {
                node: endorser.endorse(1, slot, self._orders[node], self._fills[node])
                for node, endorser in enumerate(self._endorsers)
            }
            encoded = records.encode_endorsements(endorsements)
            yield Batch(1, slot, "evaluate", present, trades, encoded)

    def new_file(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder)) / "ledger.sqlite"


def write_alone(load: Load, batches: Iterable[Batch], path: Path) -> float:
    """Seconds to commit each slot in a durable transaction of its own."""
    ledger = Ledger(path, load.genesis, load_keys(load.folder / LEDGER), load.world.contract)
    seconds = 0.0
    with contextlib.closing(ledger):
        ledger.open_attempt(1, 0)
        for batch in batches:
            started_s = time.perf_counter()
            (answer,) = ledger.commit([batch])
            seconds += time.perf_counter() - started_s
            assert not answer.marks
    return seconds


def write_through_grpc(load: Load, batches: list[Batch]) -> float:
    """Seconds from the first submit until all is durable, over mutual TLS to another process."""
    endorsements = [records.decode_endorsements(batch.endorsements) for batch in batches]
    present, ports = range(load.world.nodes), processes.SimpleQueue()

    async def feed(port: int) -> float:
        client = LedgerClient(f"127.0.0.1:{port}", load_keys(load.folder / CLOUD), load.genesis, 60)
        await client.open_attempt(0)
        durations_s = []
        for first in range(0, len(batches), len(batches) // REPEATS):
            started_s = time.perf_counter()
            for slot in range(first, first + len(batches) // REPEATS):
                await client.submit(1, slot, "evaluate", present, load.trades, endorsements[slot])
            assert not (await client.drain()).marks
            durations_s.append(time.perf_counter() - started_s)
        await client.close()
        return min(durations_s)

    arguments = load.folder / LEDGER, load.genesis, load.new_file(), "127.0.0.1:0"
    on_ready = partial(type(ports).put, ports)
    server = processes.Process(target=serve, args=(*arguments, load.world.contract, on_ready))
    server.start()
    try:
        return asyncio.run(feed(ports.get()))
    finally:
        server.terminate()
        server.join()


def write_pymerkle(load: Load, slots: int, *, tuned: bool) -> float:
    """One unsigned, unchecked append a slot. It computes no root until asked, and is not asked."""
    from pymerkle import SqliteTree

    entries = [record.tobytes() for record in load.trades.astype(records.RECORD)]
    with SqliteTree(str(load.new_file())) as tree:
        if tuned:  # the ledger's own journal settings, in place of pymerkle's
            tree.con.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        return best_seconds(lambda: [tree.append_entries(entries) for _ in range(slots)], 1)


def py_evm_rate(load: Load) -> float:
    """Each trade as a signed transfer, the cheapest transaction: one block, in memory."""
    from eth import constants
    from eth.chains.base import MiningChain
    from eth.tools.builder import chain as builder
    from eth_keys import keys

    owners = [keys.PrivateKey(bytes([node + 1]) * 32) for node in range(load.world.nodes)]
    addresses = [owner.public_key.to_canonical_address() for owner in owners]
    account = {"balance": 10**24, "nonce": 0, "code": b"", "storage": {}}
    chain = builder.build(
        MiningChain,
        builder.berlin_at(0),
        builder.disable_pow_check(),
        builder.chain_id(1),
        builder.genesis(
            params={"gas_limit": 10**8, "coinbase": constants.ZERO_ADDRESS},
            state=dict.fromkeys(addresses, account),
        ),
    )
    vm, nonces, signed = chain.get_vm(), [0] * len(owners), []
    for buyer, seller, price in load.trades[["buyer", "seller", "price"]].tolist():
        transfer = vm.create_unsigned_transaction(
            nonce=nonces[buyer],
            gas_price=1,
            gas=21_000,
            to=addresses[seller],
            value=price,
            data=b"",
        )
        nonces[buyer] += 1
        signed.append(transfer.as_signed_transaction(owners[buyer]))
    return load.size / best_seconds(lambda: chain.mine_all(signed), 1)


def compare(load: Load) -> None:
    slots, at = SLOTS[load.size], f"{load.size:,} a slot"
    trades, batches = slots * load.size, list(load.batches(slots * REPEATS))
    paths = [load.new_file() for _ in range(REPEATS)]
    alone = trades / min(write_alone(load, batches[:slots], path) for path in paths)
    verify = trades / best_seconds(lambda: audit_run(paths[0], load.world.contract), REPEATS)
    grpc = trades / write_through_grpc(load, batches)
    report(f"{at}: the ledger alone, one commit a slot", alone, "trades/s")
    report(f"{at}: through gRPC, with group commit", grpc, "trades/s")
    for name, tuned in [("pymerkle as shipped", False), ("pymerkle switched to WAL", True)]:
        peer = trades / min(write_pymerkle(load, slots, tuned=tuned) for _ in range(REPEATS))
        report(f"{at}: {name}, one commit a slot", peer, "trades/s")
        report(f"{at}: alone over that", alone / peer, "×", at_least=2 if load.size > 35 else None)
    report(f"{at}: verify over writing alone", verify / alone, "×", at_least=1)
    size = paths[0].stat().st_size / trades
    report(f"{at}: on disk", size, "B/trade", at_most=80 if load.size == 500 else None)
    if load.size == 500:
        py_evm = max(py_evm_rate(load) for _ in range(2))
        report(f"{at}: py-evm", py_evm, "trades/s")
        report(f"{at}: through gRPC over py-evm", grpc / py_evm, "×", at_least=100)


def verify_in_this_process(path: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory so far in MB."""
    seconds = best_seconds(lambda: audit_run(path), 1)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def at_scale(load: Load) -> None:
    small, large, trades = load.new_file(), load.new_file(), LARGE_SLOTS * load.size
    write_alone(load, load.batches(LARGE_SLOTS // 20), small)
    write_s = write_alone(load, load.batches(LARGE_SLOTS), large)

    def prove(slot: int, trade: int) -> None:
        with open_reader(large) as reader:
            check_receipt(make_receipt(reader, slot, trade).encode(), load.genesis)

    picks = np.random.default_rng(0).integers([LARGE_SLOTS, load.size], size=(200, 2)).tolist()
    proof_s = statistics.median(best_seconds(partial(prove, *pick), 1) for pick in picks)
    at = f"{trades:,} trades"
    report(f"{at}: open, prove one and check it, median", proof_s * 1e3, "ms", at_most=10)
    # Forked from a fresh server, a worker starts its peak anew; spawned, it would inherit ours.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        (_, small_mb), (verify_s, large_mb) = pool.map(verify_in_this_process, [small, large])
    report(f"{at}: verify", trades / verify_s, "trades/s")
    report(f"{at}: verify over writing alone", write_s / verify_s, "×", at_least=1)
    report(f"{at}: verify's peak memory", large_mb, "MB")
    report(f"{at}: that over the peak for a twentieth", large_mb / small_mb, "×", at_most=1.1)


async def live_payments(folder: Path, lines: int) -> None:
    """CPU time of one pair of nodes and their ledger, with no network between them."""
    contract = PaperContract(1e-7, 5e-10)
    genesis = make_live_genesis(contract, make_keys(folder, 2))
    ledger = LiveLedger(folder / "ledger.sqlite", genesis, load_keys(folder / LEDGER), contract)
    buyer, seller = (
        Payments(folder / "checkpoints" / name, genesis, load_keys(folder / name), contract)
        for name in map(node_name, range(2))
    )
    hashes, bits, any_price = (bytes(32), bytes(32)), 8000, 10**6
    provenance = seller.sign_result(*hashes)
    seller.price_micro(SHARED, bits, 0)  # loads the contract's compiled code
    trading_s = signing_s = recording_s = 0.0
    for _ in range(LIVE_STATEMENTS):
        started_s = time.process_time()
        for _ in range(lines):
            note = seller.sell(0, SHARED, *hashes, bits, 0, any_price)
            buyer.buy(1, note, provenance, *hashes, bits, any_price)
        traded_s = time.process_time()
        await buyer.accept(1, await seller.countersign(0, (await buyer.statements())[1]))
        signed_s = time.process_time()
        for index, node in enumerate((buyer, seller)):
            answer = ledger.hand_in(index, wire.HandIn.FromString(await node.hand_in()))
            await node.confirm(answer.SerializeToString())
        trading_s += traded_s - started_s
        signing_s += signed_s - traded_s
        recording_s += time.process_time() - signed_s
    await buyer.close()
    await seller.close()
    ledger.close()
    at, deliveries = f"live, {lines:,} a statement", LIVE_STATEMENTS * lines
    report(f"{at}: a purchase on the request path, both nodes", trading_s / deliveries * 1e6, "µs")
    report(f"{at}: signing a statement, both nodes", signing_s / LIVE_STATEMENTS * 1e3, "ms")
    report(f"{at}: recording it, with the ledger", recording_s / LIVE_STATEMENTS * 1e3, "ms")
    verify_s = best_seconds(lambda: audit_live_run(folder), REPEATS)
    report(f"{at}: verify", deliveries / verify_s, "trades/s")
    report(f"{at}: on disk", (folder / "ledger.sqlite").stat().st_size / deliveries, "B/trade")


def main() -> None:
    for size in SLOTS:
        with tempfile.TemporaryDirectory() as folder:
            load = Load(Path(folder), size)
            compare(load)
            if size == max(SLOTS):
                at_scale(load)
    for lines in LIVE_LINES:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(live_payments(Path(folder), lines))


if __name__ == "__main__":
    main()
