"""What the audit of a sound ledger reports, whichever kind of book it holds."""

from dataclasses import dataclass, field
from typing import Any, Self

from edgefed.contracts import MICRO, Contract
from edgefed_protocol.log.genesis import LogGenesis


@dataclass
class Findings:
    ledger_id: str
    contract: str
    witnesses: int  # checkpoints kept outside the ledger that it was checked against
    unwitnessed_entries: int  # after the newest of those: they could be cut unseen
    whole: bool = False  # it ends with a closing entry, so nothing is missing from its end
    trades: int = 0  # paid and void
    spent_micro: list[int] = field(default_factory=list)  # [node]
    earned_micro: list[int] = field(default_factory=list)
    counts: dict[str, list[int]] = field(default_factory=dict)  # of trades, each [node]

    @classmethod
    def start(cls, genesis: LogGenesis, contract: Contract, witnesses: int, newer: int) -> Self:
        return cls(
            genesis.id.hex(), f"{contract.name}, version {contract.version}", witnesses, newer
        )

    def as_json(self) -> dict[str, Any]:
        money = zip(self.spent_micro, self.earned_micro, strict=True)
        nodes = [
            {
                "node": node,
                "spent": spent / MICRO,
                "earned": earned / MICRO,
                "balance": (earned - spent) / MICRO,
                **{name: own[node] for name, own in self.counts.items()},
            }
            for node, (spent, earned) in enumerate(money)
        ]
        plain = "ledger_id", "contract", "whole", "trades", "witnesses", "unwitnessed_entries"
        return {"verified": True, **{name: getattr(self, name) for name in plain}, "nodes": nodes}
