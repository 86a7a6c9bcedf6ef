"""Three live nodes' payments and their ledger, with the tests in place of the network."""

import asyncio
import contextlib
import functools
import hashlib
import inspect

from edgefed.contracts import PaperContract
from edgefed.market.messages import SHARED
from edgefed_ledger.deliveries.ledger import LiveLedger
from edgefed_node.payments import Payments
from edgefed_protocol.identity.keys import load_keys, make_keys
from edgefed_protocol.log.genesis import make_live_genesis
from edgefed_protocol.wire import ledger_pb2 as wire

CONTRACT = PaperContract(1e-7, 5e-10)
ANY_PRICE = 10**12


def digest(text):
    return hashlib.sha256(str(text).encode()).digest()


class LiveRig:
    def __init__(self, folder):
        self.folder, self.path, self.contract = folder, folder / "ledger.sqlite", CONTRACT
        self.genesis = make_live_genesis(CONTRACT, make_keys(folder / "members", 3))
        (folder / "genesis.json").write_bytes(self.genesis.data)
        self.ledger = self.open_ledger()
        self.nodes = [self.open_node(node) for node in range(3)]

    def keys(self, name):
        return load_keys(self.folder / "members" / name)

    def open_ledger(self):
        return LiveLedger(self.path, self.genesis, self.keys("ledger"), CONTRACT)

    def open_node(self, node):
        name = f"node-{node}"
        return Payments(self.folder / "checkpoints" / name, self.genesis, self.keys(name), CONTRACT)

    def crash(self, node):
        """Lose all that the node has in memory, and start it again."""
        self._abandon(self.nodes[node])
        self.nodes[node] = self.open_node(node)

    def restart_ledger(self):
        self.ledger.close()
        self.ledger = self.open_ledger()

    def close(self):
        self.ledger.close()
        for node in self.nodes:
            self._abandon(node)

    def sell(self, buyer, seller, task=0, bits=10**6, kind=SHARED, q=0):
        """The arguments of the buyer's `buy`. By default the price is 0.1 credits."""
        hashes = digest(task), digest(f"result of {task}")
        note = self.nodes[seller].sell(buyer, kind, *hashes, bits, q, ANY_PRICE)
        return [seller, note, self.nodes[seller].sign_result(*hashes), *hashes, bits, ANY_PRICE]

    def trade(self, buyer, seller, *terms, **named):
        return self.nodes[buyer].buy(*self.sell(buyer, seller, *terms, **named))

    async def sign(self, buyer):
        for seller, message in (await self.nodes[buyer].statements()).items():
            reply = await self.nodes[seller].countersign(buyer, message)
            await self.nodes[buyer].accept(seller, reply)

    def answer(self, node, request):
        return self.ledger.hand_in(node, wire.HandIn.FromString(request)).SerializeToString()

    async def record(self, node):
        await self.nodes[node].confirm(self.answer(node, await self.nodes[node].hand_in()))

    async def settle(self):
        for _ in range(10):
            for step in (self.sign, self.record):
                for node in range(3):
                    await step(node)
            if all([await node.is_settled() for node in self.nodes]):
                return
        raise AssertionError("the nodes never settled")

    @staticmethod
    def _abandon(node):
        node._thread.shutdown()
        node._journal.close()


def with_rig(test):
    """Runs a coroutine as a test, with a LiveRig in place of its argument `tmp_path`."""

    @functools.wraps(test)
    def run(tmp_path, **arguments):
        with contextlib.closing(LiveRig(tmp_path)) as rig:
            asyncio.run(test(rig, **arguments))

    first, *others = inspect.signature(test).parameters.values()
    run.__signature__ = inspect.Signature([first.replace(name="tmp_path"), *others])
    return run
