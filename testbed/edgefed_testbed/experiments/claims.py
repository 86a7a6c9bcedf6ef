"""Judging a paper's claims. The samples hold one value for each seed, in the same order."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edgefed_testbed.experiments.intervals import Interval, Row, paired_difference

Verdict = Literal["holds", "ties", "fails"]

HEADINGS = ("Source", "Claim", "Measure", "Measured", "Against", "Gap [95%]", "Verdict")


class Claim(NamedTuple):
    source: str  # where the paper makes it, as in "Fig. 9"
    statement: str
    measure: str
    measured: float
    against: float
    gap: Interval  # measured − against, paired by seed; or their ratio
    verdict: Verdict
    is_ratio: bool = False

    @property
    def gap_text(self) -> str:
        return f"×{self.gap.text(digits=4)}" if self.is_ratio else str(self.gap)

    def cells(self) -> list[str]:
        figures = f"{self.measured:.3g}", f"{self.against:.3g}", self.gap_text
        return [self.source, self.statement, self.measure, *figures, self.verdict]

    def row(self) -> Row:
        _, low, high = self.gap
        return self._asdict() | {"gap": self.gap.mean, "low": low, "high": high}


def lower(source: str, statement: str, measure: str, values: ArrayLike, others: ArrayLike) -> Claim:
    """The claim that `values` are below `others`, which may be one number."""
    return _judge(source, statement, measure, values, others, -math.inf, 0.0)


def higher(
    source: str, statement: str, measure: str, values: ArrayLike, others: ArrayLike
) -> Claim:
    return _judge(source, statement, measure, values, others, 0.0, math.inf)


def close(
    source: str, statement: str, measure: str, values: ArrayLike, others: ArrayLike, share: float
) -> Claim:
    """The claim that `values` differ from `others` by less than this share of their mean."""
    margin = share * abs(float(np.mean(np.asarray(others))))
    return _judge(source, statement, measure, values, others, -margin, margin)


def lower_by_ratio(
    source: str, statement: str, measure: str, values: ArrayLike, others: ArrayLike
) -> Claim:
    """`lower` on the logarithms, for positive measures that vary by factors from seed to seed.

    Both sides are reported as geometric means, and the gap as their ratio.
    """
    logs = lower(source, statement, measure, np.log(values), np.log(others))
    mean, low, high = logs.gap
    gap = Interval(math.exp(mean), *(None if x is None else math.exp(x) for x in (low, high)))
    measured, against = math.exp(logs.measured), math.exp(logs.against)
    return logs._replace(measured=measured, against=against, gap=gap, is_ratio=True)


def markdown_table(claims: Sequence[Claim]) -> str:
    lines = [HEADINGS, ["---"] * len(HEADINGS), *(claim.cells() for claim in claims)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def _judge(
    source: str,
    statement: str,
    measure: str,
    values: ArrayLike,
    others: ArrayLike,
    least: float,
    most: float,
) -> Claim:
    """It holds if the whole interval lies between the bounds, and fails if none of it does."""
    _, low, high = difference = paired_difference(values, others)
    verdict: Verdict = "ties"
    if low is not None and high is not None:
        if least < low and high < most:
            verdict = "holds"
        elif high < least or most < low:
            verdict = "fails"
    measured, against = (float(np.mean(np.asarray(sample))) for sample in (values, others))
    return Claim(source, statement, measure, measured, against, difference, verdict)
