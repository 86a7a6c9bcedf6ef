"""Running averages for each task that cost nothing in the slots where the task is not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np


class Averages:
    """The mean of a value per slot, zero where none is given, over several horizons.

    Each starts as a plain mean, and forgets exponentially once 1 / slots falls to its floor.
    """

    def __init__(self, keys: int, step_floors: Sequence[float]) -> None:
        self.slots = 0
        self._floors = np.array(step_floors, np.float64)
        self._last_plain_slot = np.floor(1 / np.maximum(self._floors, 1e-15))
        self._means = np.zeros((keys, len(step_floors)), np.float32)
        self._updated_at = np.zeros(keys, np.int32)

    def count(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Count one slot with these values at distinct keys."""
        self.slots += 1
        given = values != 0
        keys, steps = keys[given], np.maximum(1 / self.slots, self._floors)
        self._means[keys] = self._decayed(keys) + steps * values[given, None]
        self._updated_at[keys] = self.slots

    def add(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Count one slot, and return the keys' means [key, floor]."""
        self.count(keys, values)
        return self.read(keys)

    def read(self, keys: np.ndarray) -> np.ndarray:
        return self._decayed(keys).astype(np.float32)

    def forget(self, keys: np.ndarray) -> None:
        self._means[keys] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"slots": self.slots, "means": self._means, "updated_at": self._updated_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.slots, self._means = state["slots"], state["means"]
        self._updated_at = state["updated_at"]

    def _decayed(self, keys: np.ndarray) -> np.ndarray:
        """Each mean times the product of 1 − step over the slots since it was last updated."""
        then, now, last = self._updated_at[keys, None], max(self.slots, 1), self._last_plain_slot
        plain = np.minimum(then, last) / np.minimum(now, last)
        exponential = (1 - self._floors) ** (np.maximum(now, last) - np.maximum(then, last))
        return self._means[keys] * (plain * exponential)
