"""A random back-off that stops nodes from all taking up a task, then all dropping it, for ever."""

import numpy as np

from edgefed.policies.interface import View


class Patience:
    """A sole holder overlooks a new copy next door for a random number of slots.

    `chance` sets how likely it is to wait one more. The node whose users ask for the task more
    often tends to wait longer, and so keeps it.
    """

    def __init__(self, keys: int, chance: float) -> None:
        self._chance, self._held_alone = chance, np.zeros(keys, np.bool_)

    def copies(self, view: View, rng: np.random.Generator) -> np.ndarray:
        """The neighbours' copies of each row, as far as the node heeds them."""
        contested = np.flatnonzero(self._held_alone[view.key] & (view.copies > 0))
        if not len(contested):
            return view.copies
        waits = self._chance ** np.where(view.requests[contested], 0.4, 2)
        copies = view.copies.copy()
        copies[contested] *= rng.random(len(contested)) >= waits
        return copies

    def note(self, view: View, kept: np.ndarray, copies: np.ndarray) -> None:
        self._held_alone[view.key] = kept & (copies == 0)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"held_alone": self._held_alone}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._held_alone = state["held_alone"]
