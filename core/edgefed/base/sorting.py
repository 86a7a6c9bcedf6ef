"""Sorting the short lists that a slot is full of."""

import numpy as np

from edgefed.base.compiled import compiled

# Up to here, comparing every pair with vector instructions beats a sort's mispredicted branches.
_COUNTING_UP_TO = 128


@compiled
def argsort_into(order: np.ndarray, values: np.ndarray) -> None:
    """Start `order` with the indices that sort `values` upwards. Ties keep their order.

    Give it float64 values: each other type takes seconds to compile.
    """
    count = len(values)
    if count > _COUNTING_UP_TO:
        for place, i in enumerate(np.argsort(values, kind="mergesort")):
            order[place] = i
        return
    order[:count] = -1
    for i in range(count):
        place = 0
        for j in range(count):
            place += values[j] < values[i]
        while order[place] >= 0:  # taken by an equal value
            place += 1
        order[place] = i
