"""Filling a cache exactly. Taking results in order of score leaves room for half of one unused."""

import numpy as np

from edgefed.base.compiled import compiled

_CORE_EACH_SIDE = 7  # rows on each side of the margin for which the knapsack is solved


def pack(
    replica: np.ndarray,  # [row], rising
    worth: np.ndarray,  # [row], positive: value for each bit
    bits: np.ndarray,  # [row]
    cache_bits: int,
) -> np.ndarray:
    """The rows to keep.

    The margin is the first row, in falling order of worth, that does not fit. Rows well above it
    are kept, and the knapsack is solved exactly for those around it.
    """
    keep = np.zeros(len(worth), np.bool_)
    _fill_each(keep, np.lexsort((-worth, replica)), replica, worth, bits, cache_bits)
    return keep


@compiled
def _fill_each(
    keep: np.ndarray,
    rows: np.ndarray,  # by replica, and then in falling order of worth
    replica: np.ndarray,
    worth: np.ndarray,
    bits: np.ndarray,
    cache_bits: int,
) -> None:
    begin = 0
    for end in range(1, len(rows) + 1):
        if end == len(rows) or replica[end] != replica[begin]:
            _fill(keep, rows[begin:end], worth, bits, cache_bits)
            begin = end


@compiled
def _fill(
    keep: np.ndarray, rows: np.ndarray, worth: np.ndarray, bits: np.ndarray, cache_bits: int
) -> None:
    """Mark what one cache keeps of `rows`, which are in falling order of worth."""
    # Set aside what is larger than the whole cache, and count how many of the rest fit in order.
    count = fitting = all_bits = 0
    for i in rows:
        if bits[i] <= cache_bits:
            rows[count], count, all_bits = i, count + 1, all_bits + bits[i]
            fitting += all_bits <= cache_bits
    sure = count if fitting == count else max(fitting - _CORE_EACH_SIDE, 0)
    free_bits = cache_bits
    for i in rows[:sure]:
        keep[i], free_bits = True, free_bits - bits[i]
    core = rows[sure : min(fitting + _CORE_EACH_SIDE, count)]
    taken = _knapsack(core, worth, bits, free_bits)
    for place, i in enumerate(core):
        keep[i] = (taken >> place) & 1


@compiled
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
        # Go back to the last row that was taken, and carry on without it.
        while not taken & (1 << (place - 1)):
            place -= 1
        i, taken = rows[place - 1], taken ^ (1 << (place - 1))
        value, free_bits = value - worth[i] * bits[i], free_bits + bits[i]
