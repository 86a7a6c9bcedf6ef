"""Running averages for each task that cost nothing in the slots where the task is not seen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefed.base.compiled import compiled


class Averages:
    """The mean of a value per slot, zero where none is given, over several horizons.

    Each starts as a plain mean, and forgets exponentially once 1 / slots falls to its floor.
    """

    def __init__(self, keys: int, step_floors: Sequence[float]) -> None:
        self.slots = 0
        self._floors = np.array(step_floors, np.float64)
        self._means = np.zeros((keys, len(step_floors)), np.float32)
        self._updated_at = np.zeros(keys, np.int32)

    def count(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Count one slot with these values at distinct keys."""
        self.slots += 1
        values = values.astype(np.float64)  # one type, so that the loop is compiled once
        _count(self._means, self._updated_at, self._floors, self.slots, keys, values)

    def add(self, keys: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Count one slot, and return the keys' means [key, floor]."""
        self.count(keys, values)
        return self.read(keys)

    def read(self, keys: np.ndarray) -> np.ndarray:
        current = np.empty((len(keys), len(self._floors)), np.float32)
        _read(current, self._means, self._updated_at, self._floors, self.slots, keys)
        return current

    def forget(self, keys: np.ndarray) -> None:
        self._means[keys] = 0

    def state_dict(self) -> dict[str, Any]:
        return {"slots": self.slots, "means": self._means, "updated_at": self._updated_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.slots, self._means = state["slots"], state["means"]
        self._updated_at = state["updated_at"]


@compiled
def _decay(then: int, now: int, floor: float) -> float:
    """The product of 1 − max(1 / slot, floor) over the slots after `then`, up to `now`."""
    if then == now:
        return 1.0
    if now * floor <= 1:
        return then / now
    last_plain = int(1 / floor)
    if then >= last_plain:
        return (1 - floor) ** (now - then)
    return then / last_plain * (1 - floor) ** (now - last_plain)


@compiled
def _read(
    current: np.ndarray,
    means: np.ndarray,
    updated_at: np.ndarray,
    floors: np.ndarray,
    now: int,
    keys: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        for j, floor in enumerate(floors):
            current[i, j] = means[key, j] * _decay(updated_at[key], now, floor)


@compiled
def _count(
    means: np.ndarray,
    updated_at: np.ndarray,
    floors: np.ndarray,
    now: int,
    keys: np.ndarray,
    values: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        if values[i]:
            for j, floor in enumerate(floors):
                decayed = means[key, j] * _decay(updated_at[key], now, floor)
                means[key, j] = decayed + max(1 / now, floor) * values[i]
            updated_at[key] = now
