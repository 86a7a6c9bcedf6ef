"""Filling a cache to the brim. Falling score order alone leaves half a result's room unused."""

import numpy as np

from edgefed.compiled import compiled
from edgefed.sorting import argsort_into

_CORE_EACH_SIDE = 7


@compiled
def pack(
    starts: np.ndarray,  # [replica + 1]
    worth: np.ndarray,  # [row], positive: value for each bit
    bits: np.ndarray,  # [row]
    cache_bits: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, and each replica's margin: the worth of the first row that does not fit.

    Rows well above the margin are kept, and the knapsack is solved exactly for those around it.
    The margin is zero where every row fits.
    """
    keep, margin = np.zeros(len(worth), np.bool_), np.zeros(len(starts) - 1)
    order = np.empty(len(worth), np.int64)
    for replica in range(len(margin)):
        begin, end = starts[replica], starts[replica + 1]
        rows = begin + np.flatnonzero(bits[begin:end] <= cache_bits)
        argsort_into(order, -worth[rows])
        rows = rows[order[: len(rows)]]
        fitting = np.searchsorted(np.cumsum(bits[rows]), cache_bits, side="right")
        if fitting == len(rows):
            keep[rows] = True
            continue
        margin[replica] = worth[rows[fitting]]
        sure = rows[: max(fitting - _CORE_EACH_SIDE, 0)]
        core = rows[len(sure) : fitting + _CORE_EACH_SIDE]
        keep[sure] = True
        keep[core] = _knapsack(worth[core], bits[core], cache_bits - bits[sure].sum())
    return keep, margin


@compiled
def _knapsack(worth: np.ndarray, bits: np.ndarray, free_bits: int) -> np.ndarray:
    """Depth-first branch and bound, over items in falling order of worth."""
    taken, best = np.zeros(len(bits), np.bool_), np.zeros(len(bits), np.bool_)
    value, best_value, i = 0.0, 0.0, 0
    while True:
        while i < len(bits) and value + free_bits * worth[i] > best_value:
            if bits[i] <= free_bits:
                taken[i] = True
                value, free_bits = value + worth[i] * bits[i], free_bits - bits[i]
            i += 1
        if value > best_value:
            best_value, best[:] = value, taken
        while i > 0 and not taken[i - 1]:
            i -= 1
        if i == 0:
            return best
        taken[i - 1] = False
        value, free_bits = value - worth[i - 1] * bits[i - 1], free_bits + bits[i - 1]
