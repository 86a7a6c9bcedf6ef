import math

import numpy as np
import pytest

from edgefed.access.cache_aided.caching import CachingConstants, caching_problem, draw_cell
from edgefed.access.cache_aided.learners import pull_arms
from edgefed.access.exact import solve_exactly
from edgefed.access.methods import LEARNERS
from edgefed.access.scoring import charges


def excess(name, seeds):
    """Energy above the per-slot optimum in 2,000 slots, frozen after 18,000."""
    spent = optimum = 0
    for seed in range(seeds):
        slots = caching_problem(draw_cell(seed, 20_000), CachingConstants())
        past, tail, rng = slots[:18_000], slots[18_000:], np.random.default_rng(seed)
        learner = LEARNERS[name](past)
        learner.play(past, rng)
        spent += charges(tail, learner.play(tail, rng, learn=False))[0].sum()
        optimum += solve_exactly(tail)[0].cost.sum()
    return spent / optimum - 1


@pytest.mark.parametrize("name", ["bla", "saq"])
def test_resolved_learners_come_within_four_percent_of_the_optimum(name):
    assert 0 < excess(name, seeds=20) < 0.04


def test_the_comparator_learns_and_the_printed_forms_do_not():
    assert excess("epsilon-greedy", seeds=3) < 0.06
    assert 0.1 < excess("bla-paper", seeds=3) < excess("bla-reset", seeds=3)
    assert excess("saq-paper", seeds=3) > 0.1


@pytest.mark.parametrize("name", LEARNERS)
def test_a_frozen_learner_keeps_its_table_and_hits_never_send(name):
    slots, rng = caching_problem(draw_cell(0, 500), CachingConstants()), np.random.default_rng(0)
    learner = LEARNERS[name](slots)
    learning = learner.play(slots, rng)
    table = learner.table.copy()
    frozen = learner.play(slots, rng, learn=False)
    assert (learner.table == table).all()
    assert not ((learning | frozen) & ~slots.has_task).any()


def local_probability(alpha1, beta1, alpha2, beta2):
    """The chance that BLA's local arm draws higher than its offload arm (Eq. 32)."""

    def log_beta(a, b):
        return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)

    logs = (
        log_beta(alpha2 + i, beta1 + beta2) - log_beta(1 + i, beta1) - math.log(beta1 + i)
        for i in range(alpha1)
    )
    return sum(math.exp(log - log_beta(alpha2, beta2)) for log in logs)


@pytest.mark.parametrize(("counts", "chance"), [((2, 1, 1, 1), 2 / 3), ((3, 2, 2, 3), 53 / 70)])
def test_bla_plays_local_as_often_as_equation_32_says(counts, chance):
    assert local_probability(*counts) == pytest.approx(chance)
    arms, rng = np.array(counts, float).reshape(2, 2), np.random.default_rng(0)
    offloads = np.mean([pull_arms(arms, rng, True) for _ in range(10_000)])
    assert 1 - offloads == pytest.approx(chance, abs=0.015)
