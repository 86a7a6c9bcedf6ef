"""Small numbers for large keys, in one pass. numpy's `unique` sorts, which is far slower."""

import numpy as np

from edgefed.base.compiled import compiled

UNKNOWN = -1


@compiled
def number_keys(keys: np.ndarray, order: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The code of each row of `keys[order]`, and each code's first row there.

    Codes count keys by first appearance, and the key 0 gets UNKNOWN. The search stops once it has
    found more than `most` keys.
    """
    codes = np.full(len(order), UNKNOWN, np.int32)
    first_rows = np.empty(min(len(order), most + 1), np.int32)
    # An open-addressed table of keys and their codes, at most half full.
    entries, count = np.zeros((1024, 2), np.uint64), 0
    for row in range(len(order)):
        key = keys[order[row]]
        if key == 0:
            continue
        place = _find(entries, key)
        if entries[place, 0] == key:
            codes[row] = entries[place, 1]
            continue
        entries[place, 0], entries[place, 1] = key, count
        codes[row], first_rows[count] = count, row
        count += 1
        if count > most:
            break
        if 2 * count > len(entries):
            old, entries = entries, np.zeros((4 * len(entries), 2), np.uint64)
            for i in range(len(old)):
                if old[i, 0]:
                    place = _find(entries, old[i, 0])
                    entries[place, 0], entries[place, 1] = old[i, 0], old[i, 1]
    return codes, first_rows[:count]


@compiled
def _find(entries: np.ndarray, key: np.uint64) -> int:
    mask = len(entries) - 1
    place = int(np.int64(key)) & mask
    while entries[place, 0] != key and entries[place, 0] != 0:
        place = (place + 1) & mask
    return place
