"""Who is shut out of the market for not paying, or for selling what it cannot deliver."""

from collections.abc import Collection

import numpy as np

from edgefed.base.snapshot import Checkpointed
from edgefed.scenario.trading import Trading

# The broker hears of void trades from the ledger, which commits behind the market. It waits for
# the ledger and reviews the nodes once in this many slots, and so does an inline run.
REVIEW_EVERY_SLOTS = 20
FORGIVEN_AFTER_SLOTS = 100  # one strike lapses in this time


class Standing(Checkpointed):
    """A slot in which a node caused a void trade is a *strike*. Each ban is twice the last."""

    _not_checkpointed = ("_trading",)

    def __init__(self, trading: Trading, nodes: int) -> None:
        self._trading = trading
        self.strikes = np.zeros(nodes)
        self.bans = np.zeros(nodes, np.int64)
        self.banned_until_slot = np.zeros(nodes, np.int64)

    def strike(self, culprits: np.ndarray, excused: Collection[int]) -> None:
        self.strikes[np.setdiff1d(culprits, list(excused)).astype(np.int64)] += 1

    def review(self, slot: int) -> dict[int, int]:
        """Ban the nodes that are past their allowance. Returns each new ban's length in slots."""
        allowance = self._trading.allowance_slots
        if slot % REVIEW_EVERY_SLOTS or allowance == "unlimited":
            return {}
        new_bans = {}
        for node in np.flatnonzero(self.strikes > allowance).tolist():
            new_bans[node] = self._trading.first_ban_slots * 2 ** int(self.bans[node])
            self.bans[node] += 1
            self.banned_until_slot[node], self.strikes[node] = slot + new_bans[node], 0
        self.strikes = np.maximum(self.strikes - REVIEW_EVERY_SLOTS / FORGIVEN_AFTER_SLOTS, 0)
        return new_bans

    def shut_out(self, slot: int) -> list[int]:
        return (self.banned_until_slot > slot).nonzero()[0].tolist()
