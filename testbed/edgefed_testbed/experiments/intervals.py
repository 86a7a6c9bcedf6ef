"""95% intervals over seeds, by Student's t. Runs with the same seed form a pair."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

Row = dict[str, Any]


class Interval(NamedTuple):
    mean: float
    low: float | None  # None with one seed, which says nothing about the spread
    high: float | None

    def __str__(self) -> str:
        return self.text(digits=3)

    def text(self, digits: int) -> str:
        """Trailing zeros are kept, as a paper's table needs them."""
        mean, *ends = (
            f"{x:,.0f}" if abs(x) >= 10**digits - 0.5 else f"{x:#.{digits}g}".rstrip(".")
            for x in self
            if x is not None
        )
        return f"{mean} [{', '.join(ends)}]" if ends else mean


def mean_interval(values: ArrayLike) -> Interval:
    sample = np.asarray(values, np.float64)
    mean = float(sample.mean())
    if len(sample) < 2:
        return Interval(mean, None, None)
    half = float(stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / math.sqrt(len(sample)))
    return Interval(mean, mean - half, mean + half)


def paired_difference(values: ArrayLike, others: ArrayLike) -> Interval:
    """The mean of `values` − `others`, seed by seed. Either may be one number."""
    return mean_interval(np.subtract(values, others))


def paired_ratio(values: ArrayLike, others: ArrayLike) -> Interval | None:
    """The ratio of the two means, with the delta method's interval. None if that divides by 0."""
    top, bottom = np.broadcast_arrays(np.asarray(values, np.float64), others)
    if bottom.mean() == 0:
        return None
    ratio = top.mean() / bottom.mean()
    return mean_interval(ratio + (top - ratio * bottom) / bottom.mean())


def summarise(rows: Iterable[Row], by: Sequence[str], value: str) -> list[Row]:
    """One row for each distinct `by`: the mean of `value`, with its `low`, `high` and `seeds`."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in by)].append(row[value])
    return [
        dict(zip([*by, value, "low", "high"], [*group, *mean_interval(sample)], strict=True))
        | {"seeds": len(sample)}
        for group, sample in groups.items()
    ]
