"""What an audit reports of a sound ledger: its trades, its money and the traffic of consensus."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgefed.contracts import MICRO
from edgefed.scenario.schedule import Phase
from edgefed_ledger.trades.books import Settlement
from edgefed_protocol.identity.keys import SIGNATURE_BYTES
from edgefed_protocol.log.records import MARK_NAMES, PAID, RECORD, Header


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
class Audit:
    """What a sound ledger holds. Counts are of standing slots unless they say otherwise."""

    ledger_id: str
    contract: str
    spent_micro: list[int]  # [node], over both phases and all replicas
    earned_micro: list[int]
    balances: dict[Phase, np.ndarray] = field(default_factory=dict)  # micro-credits [replica, node]
    whole: bool = False  # it ends with a closing entry, so nothing is missing from its end
    attempts: int = 0
    slots: int = 0
    trades: int = 0  # paid and void
    void_causes: dict[str, int] = field(default_factory=dict)
    reversed_slots: int = 0
    reversed_trades: int = 0
    consensus: dict[str, Traffic] = field(
        default_factory=lambda: {"candidates": Traffic(), "everyone": Traffic()}
    )
    witnesses: int = 0  # checkpoints kept outside the ledger that it was checked against
    unwitnessed_entries: int = 0  # after the newest of those: they could be cut unseen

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
        present = int.from_bytes(header.present).bit_count() if header.trades else 0
        self.consensus["candidates"].add(int(named.sum()), int(np.count_nonzero(named)))
        self.consensus["everyone"].add(header.trades * present, present)

    def as_json(self) -> dict[str, Any]:
        money = "spent_micro", "earned_micro", "balances"
        nodes = [
            {
                "node": node,
                "spent": spent / MICRO,
                "earned": earned / MICRO,
                "balance": (earned - spent) / MICRO,
            }
            for node, (spent, earned) in enumerate(
                zip(self.spent_micro, self.earned_micro, strict=True)
            )
        ]
        return {
            "verified": True,
            **{name: value for name, value in vars(self).items() if name not in money},
            "void_trades": self.void_trades,
            "consensus": {name: vars(traffic) for name, traffic in self.consensus.items()},
            "nodes": nodes,
        }
