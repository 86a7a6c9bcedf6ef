"""Step 7 of a slot: which results a node keeps."""

import numpy as np

from edgefed.base.compiled import compiled


def choose_cache(
    starts: np.ndarray,  # [replica + 1]: where each replica's rows begin
    scores: np.ndarray,  # [row], float64, none of them NaN
    result_bits: np.ndarray,  # [row]
    cache_bits: int,
) -> np.ndarray:  # [row], bool
    """Keep results in falling score order, skipping those that do not fit or score −inf."""
    kept = np.zeros(len(scores), np.bool_)
    replica, free_bits = np.empty(len(scores), np.int64), np.empty(len(starts) - 1, np.int64)
    by_score = (-scores).argsort(kind="stable")
    _fill(by_score, starts, scores, result_bits, cache_bits, replica, free_bits, kept)
    return kept


@compiled
def _fill(
    by_score: np.ndarray,
    starts: np.ndarray,
    scores: np.ndarray,
    bits: np.ndarray,
    cache_bits: int,
    replica: np.ndarray,  # this and the next are scratch
    free_bits: np.ndarray,
    kept: np.ndarray,
) -> None:
    for each in range(len(free_bits)):
        free_bits[each] = cache_bits
        for row in range(starts[each], starts[each + 1]):
            replica[row] = each
    for row in by_score:
        if scores[row] > -np.inf and bits[row] <= free_bits[replica[row]]:
            free_bits[replica[row]] -= bits[row]
            kept[row] = True
