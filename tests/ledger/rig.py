"""A small market with real nodes, keys and signatures, whose slots the tests hand to a ledger."""

import contextlib

import numpy as np

from edgefed.market.clearing import open_market
from edgefed.market.fills import FillWriter
from edgefed.market.messages import JOINED, SHARED
from edgefed.node.node import open_nodes
from edgefed.runs.files import RunFiles
from edgefed.scenario import load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed_ledger.trades.entries import Batch
from edgefed_ledger.trades.ledger import Ledger
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.identity.keys import LEDGER, load_keys, make_keys, node_name
from edgefed_protocol.log import records
from edgefed_protocol.log.genesis import make_genesis
from edgefed_protocol.log.witness import Witness

ROUND_SLOTS = 4


class Rig:
    def __init__(self, folder, preset="crowded", **changes):
        small = {
            "policy": "lru",
            "training.rounds": 3,
            "training.slots_per_round": ROUND_SLOTS,
            "training.replicas": 2,
            "evaluation.replicas": 1,
            "evaluation.slots": 10_000,
        }
        changes = {key.replace("__", "."): value for key, value in changes.items()}
        self.world = world = build_world(load_scenario(preset).changed(small | changes))
        self.folder, self.path, self.contract = folder, folder / "ledger.sqlite", world.contract
        self.genesis = make_genesis(world, make_keys(folder / "members", world.nodes))
        RunFiles(folder).genesis.write_bytes(self.genesis.data)
        self.endorsers = [
            Endorser(world, self.genesis, self.keys(node_name(node))) for node in range(world.nodes)
        ]
        self.slot = 0
        self._writer = FillWriter(world.catalogue.kinds)
        self._open_phase(1)

    def keys(self, name):
        return load_keys(self.folder / "members" / name)

    def ledger(self, path=None):
        ledger = Ledger(path or self.path, self.genesis, self.keys(LEDGER), self.world.contract)
        return contextlib.closing(ledger)

    def witness(self, node):
        name = node_name(node)
        return Witness(self.folder / "checkpoints" / name, self.genesis, self.keys(name))

    def clear(self, absent=()):
        """Play the next slot. Returns its orders and its clearing."""
        if self.slot == self.genesis.terms.training_slots:
            self._open_phase(self.world.scenario.training.rounds + 1)
        slot = self.slot - self._round.slots_before_phase
        orders = [None if node.index in absent else node.order(slot) for node in self.nodes]
        clearing = self.market.clear(slot, orders)
        for node, fill in zip(self.nodes, self.fills(clearing), strict=True):
            if node.index not in absent:
                node.settle(fill)
        self.slot += 1
        return orders, clearing

    def endorse(self, orders, clearing, attempt=1, silent=()):
        """The batch for the slot just played, whatever a dishonest broker did to its clearing."""
        slot, fills = self.slot - 1, self.fills(clearing)
        present = [node for node, order in enumerate(orders) if order is not None]
        endorsements = {
            node: self.endorsers[node].endorse(attempt, slot, orders[node], fills[node])
            for node in present
            if node not in silent
        }
        return Batch(
            attempt,
            slot,
            self.genesis.phase_of(slot),
            records.encode_present(present, self.world.nodes),
            records.encode_trades(clearing.trades),
            records.encode_endorsements({node: own for node, own in endorsements.items() if own}),
        )

    def fills(self, clearing):
        return self._writer.fills(clearing)

    def batch(self, attempt=1, absent=(), silent=()):
        return self.endorse(*self.clear(absent), attempt, silent)

    def sell_dearer(self, orders, clearing, kind=SHARED):
        """Give some trade to a dearer candidate, at its true quote. Returns its new index."""
        trades, neighbours = clearing.trades, self.genesis.terms.neighbours
        contract = self.world.contract
        price_of = contract.share_price if kind == SHARED else contract.compute_price
        for trade in trades:
            for place, node in enumerate(neighbours[trade["buyer"]]):
                if trade["kind"] != kind or not int(trade["candidates"]) >> place & 1:
                    continue
                own = orders[node][orders[node]["replica"] == trade["replica"]]
                row = own[own["task"] == trade["task"]]
                if not len(row) or (kind == JOINED and (row["cached"] | row["offload"]).any()):
                    continue
                q = 1000 * int(row["requests"][0]) // int(own["requests"].sum())
                price = price_of(np.array([trade["size"]]), np.array([q]))[0]
                cheapest = orders[trade["seller"]]
                if price > trade["price"] and not cheapest[row_of(cheapest, trade)]["offload"]:
                    trade["seller"], trade["q"], trade["price"] = node, q, price
                    outcome_of(clearing, trade)["price"] = price
                    return resort(trades, trade.tolist())
        raise AssertionError("no trade has a dearer candidate")

    def cosign(self, ledger, nodes=None):
        lines = {}
        for node in range(self.world.nodes) if nodes is None else nodes:
            witness = self.witness(node)
            lines[node] = witness.cosign(ledger.checkpoint, ledger.consistency_proof(witness.size))
        assert ledger.add_cosignatures(ledger.checkpoint, lines) == []

    def record(self, slots):
        """A ledger of honest slots that every node has cosigned."""
        batches = [self.batch() for _ in range(slots)]
        with self.ledger() as ledger:
            ledger.open_attempt(1, 0)
            ledger.commit(batches)
            self.cosign(ledger)
        return batches

    def _open_phase(self, number):
        self._round = schedule_round(self.world.scenario, number)
        self.nodes = open_nodes(self.world, self._round, range(self.world.nodes))
        self.market = open_market(self.world, self._round.replicas)
        for node in self.nodes:
            node.begin(self._round, {})


def row_of(order, trade):
    return np.flatnonzero(
        (order["replica"] == trade["replica"]) & (order["task"] == trade["task"])
    )[0]


def outcome_of(clearing, trade):
    begin, end = clearing.starts[trade["buyer"], [0, -1]]
    return clearing.outcomes[begin + row_of(clearing.rows[begin:end], trade)]


def resort(trades, changed):
    trades.sort(order=["seller", "replica", "buyer", "task"])
    return trades.tolist().index(changed)
