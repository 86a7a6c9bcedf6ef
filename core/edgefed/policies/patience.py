"""Taking turns, so that nodes which took up a task together do not all drop it together."""

import numpy as np

from edgefed.base.compiled import compiled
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
        copies, passes = view.copies.copy(), rng.random(len(view.key)) < self._chance
        rows = view.key, view.task, view.requests
        _overlook(copies, *rows, passes, self.held_alone, view.slot - self._node, self._turns)
        return copies

    def note(self, view: View, kept: np.ndarray, copies: np.ndarray) -> None:
        self.held_alone[view.key] = kept & (copies == 0)

    def forget(self, keys: np.ndarray) -> None:
        self.held_alone[keys] = False


@compiled
def _overlook(
    copies: np.ndarray,
    key: np.ndarray,
    task: np.ndarray,
    requests: np.ndarray,
    passes: np.ndarray,
    held_alone: np.ndarray,
    offset: int,
    turns: int,
) -> None:
    for i in range(len(copies)):
        has_turn = (offset + task[i]) % turns == 0 and not (requests[i] and passes[i])
        if held_alone[key[i]] and not has_turn:
            copies[i] = 0
