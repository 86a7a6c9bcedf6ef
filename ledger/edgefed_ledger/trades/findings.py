"""What an audit reports of a sound ledger: its trades, its money and the traffic of consensus."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgefed.market.vote import BUYER_AT_FAULT, PAID, SELLER_AT_FAULT
from edgefed.scenario.schedule import Phase
from edgefed_ledger.findings import Findings
from edgefed_ledger.trades.books import Settlement
from edgefed_protocol.identity.keys import SIGNATURE_BYTES
from edgefed_protocol.log.records import MARK_NAMES, RECORD, Header

# Void trades that are counted against a node: the party that it was, and the marks that blame it.
BLAMED = {
    "unpaid_purchases": ("buyer", BUYER_AT_FAULT),
    "failed_sales": ("seller", SELLER_AT_FAULT),
}


@dataclass
class Traffic:
    """What agreeing on the trades takes: records to the nodes, and endorsements back."""

    records: int = 0  # one trade to one node, which is one message in the paper
    messages: int = 0  # as sent here: a slot's records for a node together, and its answer
    bytes: int = 0

    def add(self, records: int, recipients: int) -> None:
        self.records += records
        self.messages += 2 * recipients
        self.bytes += records * RECORD.itemsize + recipients * SIGNATURE_BYTES


@dataclass
class Audit(Findings):
    """What a simulated run's ledger holds.

    Figures cover both phases and all replicas, and only standing slots unless they say otherwise.
    """

    balances: dict[Phase, np.ndarray] = field(default_factory=dict)  # micro-credits [replica, node]
    attempts: int = 0
    slots: int = 0
    void_causes: dict[str, int] = field(default_factory=dict)
    reversed_slots: int = 0
    reversed_trades: int = 0
    consensus: dict[str, Traffic] = field(
        default_factory=lambda: {"candidates": Traffic(), "everyone": Traffic()}
    )

    @property
    def void_trades(self) -> int:
        return sum(self.void_causes.values())

    def count(self, header: Header, settlement: Settlement) -> None:
        """Add a standing slot."""
        marks, named = settlement.entry.marks, settlement.vote.named
        self.slots += 1
        self.trades += header.trades
        for mark in set(marks.replace(bytes([PAID]), b"")):
            cause = MARK_NAMES[mark]
            self.void_causes[cause] = self.void_causes.get(cause, 0) + marks.count(mark)
        for name, (party, causes) in BLAMED.items() if settlement.vote.marks.any() else ():
            blamed = settlement.trades[party][np.isin(settlement.vote.marks, causes)]
            for node, count in Counter(blamed.tolist()).items():
                self.counts[name][node] += count
        present = int.from_bytes(header.present).bit_count() if header.trades else 0
        self.consensus["candidates"].add(int(named.sum()), int(np.count_nonzero(named)))
        self.consensus["everyone"].add(header.trades * present, present)

    def as_json(self) -> dict[str, Any]:
        plain = ["attempts", "slots", "void_trades", "void_causes"]
        own = {name: getattr(self, name) for name in [*plain, "reversed_slots", "reversed_trades"]}
        own["consensus"] = {name: vars(traffic) for name, traffic in self.consensus.items()}
        return super().as_json() | own
