"""Small numbers for large keys, in one pass. numpy's `unique` sorts, which is far slower."""

import numpy as np

from edgefed.base.compiled import compiled

UNKNOWN = -1


@compiled
def number_keys(keys: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and each code's first row. Codes count keys by first appearance.

    The key 0 gets UNKNOWN. The search stops once it has found more than `most` keys.
    """
    codes = np.full(len(keys), UNKNOWN, np.int32)
    first_rows = np.empty(min(len(keys), most + 1), np.int32)
    # An open-addressed table of keys and their codes, at most half full.
    entries, count = np.zeros((1024, 2), np.uint64), 0
    for row, key in enumerate(keys):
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
            entries = np.zeros((4 * len(entries), 2), np.uint64)
            for code in range(count):
                place = _find(entries, keys[first_rows[code]])
                entries[place, 0], entries[place, 1] = keys[first_rows[code]], code
    return codes, first_rows[:count]


@compiled
def _find(entries: np.ndarray, key: np.uint64) -> int:
    mask = len(entries) - 1
    place = int(np.int64(key)) & mask
    while entries[place, 0] != key and entries[place, 0] != 0:
        place = (place + 1) & mask
    return place
