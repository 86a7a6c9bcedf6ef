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
    replica = np.arange(len(starts) - 1).repeat(starts[1:] - starts[:-1])
    by_score = (-scores).argsort(kind="stable")
    wanted = by_score[: np.count_nonzero(scores > -np.inf)]
    kept = np.zeros(len(scores), np.bool_)
    _fill(wanted, replica, result_bits, np.full(len(starts) - 1, cache_bits), kept)
    return kept


@compiled
def _fill(
    wanted: np.ndarray,
    replica: np.ndarray,
    bits: np.ndarray,
    free_bits: np.ndarray,
    kept: np.ndarray,
) -> None:
    for row in wanted:
        if bits[row] <= free_bits[replica[row]]:
            free_bits[replica[row]] -= bits[row]
            kept[row] = True
