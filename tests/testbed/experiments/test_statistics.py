import numpy as np
import pytest
from scipy import stats

from edgefed_testbed.experiments.claims import close, higher, lower, lower_by_ratio, markdown_table
from edgefed_testbed.experiments.intervals import (
    Interval,
    paired_difference,
    paired_ratio,
    summarise,
)

# Worlds differ far more than the two policies do, so only pairing can tell those apart.
WORLDS = np.array([10.0, 20.0, 35.0, 50.0])
DEARER = WORLDS + np.array([0.9, 1.1, 1.0, 1.05])
NOISY = WORLDS + np.array([3.0, -3.0, 2.0, -1.0])


def test_a_paired_difference_has_scipys_interval():
    _, low, high = paired_difference(DEARER, WORLDS)
    assert (low, high) == pytest.approx(
        tuple(stats.ttest_rel(DEARER, WORLDS).confidence_interval())
    )


def test_the_ratios_interval_covers_the_truth_nineteen_times_in_twenty():
    rng = np.random.default_rng(0)
    worlds = rng.normal(1, 0.1, (2000, 5))
    others = 1.3 * worlds + rng.normal(0, 0.05, worlds.shape)
    intervals = map(paired_ratio, others, worlds)
    assert np.mean([low < 1.3 < high for _, low, high in intervals]) == pytest.approx(
        0.95, abs=0.02
    )
    assert paired_ratio([1, 2], [0, 0]) is None


def test_groups_are_summarised_apart():
    rows = [{"policy": name, "cost": cost} for name, cost in [("a", 1), ("b", 7), ("a", 3)]]
    a, b = summarise(rows, ["policy"], "cost")
    assert (a["cost"], a["high"], a["seeds"]) == (2, pytest.approx(2 + 12.706, abs=1e-3), 2)
    assert b == {"policy": "b", "cost": 7, "low": None, "high": None, "seeds": 1}


@pytest.mark.parametrize(
    ("judge", "arguments", "verdict"),
    [
        (lower, (WORLDS, DEARER), "holds"),
        (lower, (DEARER, WORLDS), "fails"),
        (lower, (WORLDS, NOISY), "ties"),
        (lower, (WORLDS, WORLDS), "ties"),
        (lower, ([1.0], [9.0]), "ties"),
        (lower, ([1, 2, 3], [100, 900, 400]), "ties"),
        (lower_by_ratio, ([1, 2, 3], [100, 900, 400]), "holds"),
        (lower_by_ratio, (WORLDS, NOISY), "ties"),
        (lower_by_ratio, (2 * WORLDS, DEARER), "fails"),
        (higher, (DEARER, WORLDS), "holds"),
        (higher, ([0.90, 0.91, 0.92], 0.96), "fails"),
        (close, (DEARER, WORLDS, 0.05), "holds"),
        (close, (DEARER, WORLDS, 0.01), "fails"),
        (close, (NOISY, WORLDS, 0.05), "ties"),
    ],
)
def test_verdicts(judge, arguments, verdict):
    claim = judge("Fig. 1", "a claim", "cost", *arguments)
    assert claim.verdict == verdict
    assert markdown_table([claim]).endswith(f"| {verdict} |\n")


def test_an_interval_prints_the_same_digits_for_each_figure():
    assert str(Interval(2.0, 0.0, 100.0)) == "2.00 [0.00, 100]"
    assert str(Interval(13_608.2, None, None)) == "13,608"
