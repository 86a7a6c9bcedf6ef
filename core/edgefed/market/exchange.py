"""One slot, from the nodes' orders to their fills. Every runtime trades through this class."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from edgefed.market.clearing import Clearing, open_market, transfer
from edgefed.market.fills import FillWriter
from edgefed.market.messages import Fill
from edgefed.market.standing import Standing
from edgefed.market.takings import Takings
from edgefed.market.vote import PAID, SILENT, Objections, mark_trades, trades_by_party
from edgefed.scenario.schedule import Round
from edgefed.world import World


class Exchange:
    """The market of one phase.

    A round is `begin`, then `clear` and `record` for each slot, then `finish`. Recording may lag
    behind clearing, but must catch up before every review of the nodes' standing.
    """

    def __init__(self, world: World, replicas: int) -> None:
        self._world, self._writer = world, FillWriter(world.catalogue.kinds)
        self.market = open_market(world, replicas)
        self.standing = Standing(world.scenario.market, world.nodes)

    def begin(self, round_: Round) -> None:
        self._takings = Takings(round_, self._world.nodes)
        self._refunds = np.zeros_like(self.market.balances)

    def clear(self, slot: int, orders: Mapping[int, np.ndarray]) -> tuple[Clearing, list[Fill]]:
        """Returns a fill for every node. One that gave no order neither buys nor sells."""
        bans = self.standing.review(slot)
        self._takings.new_bans += [(node, slot, slots) for node, slots in bans.items()]
        if shut_out := self.standing.shut_out(slot):
            self._takings.shut_out_slots[shut_out] += 1
        tables = [orders.get(node) for node in range(self._world.nodes)]
        clearing = self.market.clear(slot, tables, shut_out)
        return clearing, self._writer.fills(clearing)

    def vote(self, clearing: Clearing, votes: Mapping[int, Objections | None]) -> np.ndarray:
        """The marks that the ledger would give. None is silence; nodes not listed endorse."""
        places, starts = trades_by_party(clearing.trades, clearing.neighbours)
        stands = np.zeros(len(places), np.uint8)
        for node, objections in votes.items():
            stands[starts[node] : starts[node + 1]] = objections.stands() if objections else SILENT
        return mark_trades(clearing.trades, places, starts, stands)

    def record(
        self,
        slot: int,
        clearing: Clearing,
        marks: np.ndarray | None = None,  # None if every trade was paid
        crashed: Collection[int] = (),  # nodes whose silence is not held against them
    ) -> None:
        trades = clearing.trades
        if marks is not None and (is_void := marks != PAID).any():
            trades, void = trades[~is_void], trades[is_void]
            catalogue = self._world.catalogue
            culprits = self._takings.add_void(slot, clearing, void, marks[is_void], catalogue)
            self.standing.strike(culprits, crashed)
            transfer(self._refunds, void, "seller", "buyer")
        self._takings.add_paid(slot, clearing, trades)

    def finish(self) -> Takings:
        self.market.balances += self._refunds
        return self._takings

    def state(self) -> dict[str, Any]:
        return {"balances": self.market.balances, "standing": self.standing.state()}

    def load_state(self, state: Mapping[str, Any]) -> None:
        self.market.balances = state.get("balances", self.market.balances)
        self.standing.load_state(state.get("standing", {}))
