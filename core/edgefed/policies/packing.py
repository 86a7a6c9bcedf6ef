"""Filling a cache to the brim. Falling score order alone leaves half a result's room unused."""

import numpy as np

from edgefed.base.compiled import compiled, inlined
from edgefed.base.sorting import argsort_into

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
    falling, order = -worth, np.empty(len(worth), np.int64)
    for replica in range(len(margin)):
        begin, end = starts[replica], starts[replica + 1]
        argsort_into(order, falling[begin:end])
        count = fitting = all_bits = 0
        for place in range(end - begin):
            i = begin + order[place]
            if bits[i] <= cache_bits:
                order[count], count, all_bits = i, count + 1, all_bits + bits[i]
                fitting += all_bits <= cache_bits
        sure, free_bits = fitting, cache_bits
        if fitting < count:
            margin[replica], sure = worth[order[fitting]], max(fitting - _CORE_EACH_SIDE, 0)
        for i in order[:sure]:
            keep[i], free_bits = True, free_bits - bits[i]
        core = order[sure : min(fitting + _CORE_EACH_SIDE, count)]
        taken = _knapsack(core, worth, bits, free_bits)
        for place, i in enumerate(core):
            keep[i] = (taken >> place) & 1
    return keep, margin


@inlined
def _knapsack(rows: np.ndarray, worth: np.ndarray, bits: np.ndarray, free_bits: int) -> int:
    """Depth-first branch and bound, over rows in falling order of worth. Returns a bit for each."""
    taken = best = place = 0
    value = best_value = 0.0
    while True:
        while place < len(rows) and value + free_bits * worth[rows[place]] > best_value:
            i = rows[place]
            if bits[i] <= free_bits:
                taken |= 1 << place
                value, free_bits = value + worth[i] * bits[i], free_bits - bits[i]
            place += 1
        if value > best_value:
            best_value, best = value, taken
        if not taken:
            return best
        while not taken & (1 << (place - 1)):
            place -= 1
        i, taken = rows[place - 1], taken ^ (1 << (place - 1))
        value, free_bits = value - worth[i] * bits[i], free_bits + bits[i]
