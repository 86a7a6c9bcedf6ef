"""Taking turns, so that nodes which took up a task together do not all drop it together."""

import numpy as np

from edgefed.policies.interface import Site, View
from edgefed.policies.plain_state import PlainState


class Patience(PlainState):
    """A sole holder overlooks a new copy next door until its turn for that task comes.

    If its own users ask for the task in that slot, it lets the turn pass with the given chance.
    So the node that has the most use for a result tends to keep it.
    """

    def __init__(self, site: Site, chance: float) -> None:
        self._node, self._turns, self._chance = site.node, site.neighbours + 1, chance
        self.held_alone = np.zeros(site.keys, np.bool_)

    def copies(self, view: View, rng: np.random.Generator) -> np.ndarray:
        """The neighbours' copies of each row, as far as the node heeds them."""
        contested = np.flatnonzero(self.held_alone[view.key] & (view.copies > 0))
        if not len(contested):
            return view.copies
        has_turn = (view.slot + view.task[contested] - self._node) % self._turns == 0
        passes = (view.requests[contested] > 0) & (rng.random(len(contested)) < self._chance)
        copies = view.copies.copy()
        copies[contested] *= has_turn & ~passes
        return copies

    def note(self, view: View, kept: np.ndarray, copies: np.ndarray) -> None:
        self.held_alone[view.key] = kept & (copies == 0)

    def forget(self, keys: np.ndarray) -> None:
        self.held_alone[keys] = False
