import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

from edgefed.access.branch_and_bound import solve_by_branch_and_bound
from edgefed.access.cache_aided.caching import CachingConstants, Cell, cached_tasks, caching_problem
from edgefed.access.exact import solve_by_enumeration, solve_exactly
from edgefed.access.multitask.offloading import Devices, offloading_problem, sample_devices
from edgefed.access.problem import SERVER_WEIGHT, class_index
from edgefed.access.scoring import allocate, charges
from edgefed.scenario.access import Constants

MODES = ["sic", "sic_all", "total", "oma"]


def cases(name):
    found = json.loads((Path(__file__).parent / "cases" / name).read_text())["cases"]
    return pytest.mark.parametrize("case", found, ids=[case["name"] for case in found])


def column(rows, name):
    return np.array([row[name] for row in rows])


def check_case(problem, expected, cost, cost_by_decision):
    best, proved = solve_exactly(problem)
    assert proved.all()
    assert best.offload[0].tolist() == expected["offload"]
    assert best.shares[0] == pytest.approx(expected["shares"], abs=1e-8)
    assert best.cost[0] == pytest.approx(cost, abs=1e-8)
    for decision, each in cost_by_decision.items():
        scored = allocate(problem, np.array([[digit == "1" for digit in decision]]))
        assert scored.cost[0] == pytest.approx(math.inf if each is None else each, abs=1e-8)
    return best


@cases("offloading.json")
def test_worked_offloading_cases(case):
    devices = Devices(*(column(case["devices"], name)[None] for name in Devices._fields))
    problem, expected = (
        offloading_problem(devices, Constants(**case["constants"])),
        case["expected"],
    )
    best = check_case(problem, expected, expected["cost"], expected["cost_by_decision"])
    assert class_index(best.offload)[0] == expected["class_index"]


@cases("caching.json")
def test_worked_caching_cases(case):
    tasks, users, expected = case["tasks"], case["users"], case["expected"]
    cell = Cell(
        column(tasks, "input_bits"),
        column(tasks, "cycles"),
        column(tasks, "predicted_popularity")[None],
        column(users, "request")[None],
        column(users, "power_gain")[None],
    )
    constants = CachingConstants(**case["constants"])
    problem = caching_problem(cell, constants)
    assert cached_tasks(cell, constants.cache_slots)[0].tolist() == expected["cached"]
    assert (~problem.has_task[0]).tolist() == expected["hit"]
    check_case(problem, expected, expected["energy_j"], expected["energy_by_decision"])


def naive_cost(group, constants, offload):
    """The paper's equations read literally, with a general optimiser for the shares."""
    bits, cycles, local_hz, h, alpha, beta, deadline_s = group
    local, senders = ~offload, np.flatnonzero(offload)
    if (cycles / local_hz > deadline_s)[local].any():
        return math.inf
    cost = (alpha * cycles / local_hz + beta * constants.kappa * local_hz**2 * cycles)[local].sum()
    if not len(senders):
        return cost
    power, band, noise = constants.tx_power_w * h**2, constants.bandwidth_hz, constants.noise_w
    if constants.interference == "oma":
        band, noise = band / len(senders), noise / len(senders)
    heard = {
        "sic": [power[offload & (h < h[i])].sum() for i in senders],
        "sic_all": [power[h < h[i]].sum() for i in senders],
        "total": power.sum(),
        "oma": 0,
    }[constants.interference]
    upload_s = bits[senders] / (band * np.log2(1 + power[senders] / (noise + np.array(heard))))
    whole_s, slack_s = cycles[senders] / constants.server_hz, deadline_s[senders] - upload_s
    if (slack_s <= 0).any() or (whole_s / slack_s).sum() > 1:
        return math.inf

    def total(shares):
        energy_j = constants.tx_power_w * upload_s + constants.idle_power_w * whole_s / shares
        return alpha[senders] @ (upload_s + whole_s / shares) + beta[senders] @ energy_j

    least = whole_s / slack_s
    budget = {"type": "ineq", "fun": lambda shares: 1 - shares.sum()}
    start, bounds = least / least.sum(), [(each, 1) for each in least]
    return cost + minimize(total, start, bounds=bounds, constraints=budget, tol=1e-12).fun


@pytest.mark.parametrize("mode", MODES)
def test_agrees_with_a_literal_reading_of_the_paper(mode):
    devices = sample_devices(np.random.default_rng(1), 40, 4, "tight")
    constants = Constants(interference=mode)
    best, _ = solve_exactly(offloading_problem(devices, constants))
    decisions = np.array(list(itertools.product([False, True], repeat=4)))
    for row, cost in enumerate(best.cost):
        naive = [naive_cost(devices.take(row), constants, decision) for decision in decisions]
        assert cost == pytest.approx(min(naive), rel=1e-6)


@pytest.mark.parametrize(
    ("mode", "size", "deadline", "groups"),
    [
        ("sic", 2, "loose", 30),
        ("sic", 7, "loose", 15),
        ("sic", 3, "tight", 60),
        ("sic", 5, "tight", 60),
        *((mode, 3, "tight", 20) for mode in MODES[1:]),
    ],
)
def test_agrees_with_scip(mode, size, deadline, groups):
    pytest.importorskip("pyscipopt")
    devices = sample_devices(np.random.default_rng(size), groups, size, deadline)
    problem = offloading_problem(devices, Constants(interference=mode))
    ours, theirs = solve_exactly(problem)[0], solve_by_branch_and_bound(problem)
    assert ours.cost == pytest.approx(theirs.cost, rel=2e-5)
    assert (ours.offload == theirs.offload).all()
    assert ours.shares == pytest.approx(theirs.shares, abs=5e-3)
    if (mode, deadline) == ("sic", "tight"):
        roots = np.sqrt(problem.terms[..., SERVER_WEIGHT]) * ours.offload
        bound = ~np.isclose(ours.shares * roots.sum(axis=1, keepdims=True), roots).all(axis=1)
        assert bound.sum() >= 5, "too few binding deadlines for this test to mean much"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("size", [1, 3, 6, 11])
def test_pruning_never_changes_the_answer(mode, size):
    rng = np.random.default_rng(size)
    for _ in range(6):
        devices = sample_devices(rng, 40, size)
        devices.deadline_s[:] *= rng.choice([0.6, 1, 1, 3], devices.deadline_s.shape)
        constants = Constants(
            interference=mode,
            bandwidth_hz=10 ** rng.uniform(5.5, 8),
            server_hz=10 ** rng.uniform(9, 10.7),
            noise_w=10 ** rng.uniform(-13, -1),
        )
        problem = offloading_problem(devices, constants)
        for ours, all_scored in zip(
            solve_exactly(problem)[0], solve_by_enumeration(problem), strict=True
        ):
            np.testing.assert_array_equal(ours, all_scored)


def twins(size, **changes):
    one = {"input_bits": 3e5, "cycles": 9e8, "local_hz": 6e8, "h": 0.5, "alpha": 1.0, "beta": 0.0}
    values = one | {"deadline_s": 10.0} | changes
    return Devices(**{name: np.full((1, size), value) for name, value in values.items()})


def test_a_tie_goes_to_the_lowest_class_index():
    best, _ = solve_exactly(offloading_problem(twins(5), Constants()))
    assert best.offload[0].tolist() == [False, False, False, True, True]


def test_devices_that_mind_nothing_still_get_shares_that_meet_their_deadlines():
    devices = twins(2, alpha=0.0, deadline_s=1.2)
    best, _ = solve_exactly(offloading_problem(devices, Constants()))
    assert best.cost[0] == 0
    assert best.shares[0, 0] == pytest.approx(0.36 / (1.2 - 0.3))
    assert best.shares.sum() <= 1


def test_a_search_cut_short_says_so():
    problem = offloading_problem(sample_devices(np.random.default_rng(0), 20, 30), Constants())
    assert not solve_exactly(problem, max_steps=3)[1].any()


def test_a_failed_offload_pays_for_the_upload_and_the_local_work():
    cell = Cell(*map(np.array, ([4e6], [4e9], [[1.0]], [[0]], [[3e-11]])))
    problem = caching_problem(cell, CachingConstants(noise_w=1e-12, cache_slots=0, deadline_s=0.4))
    energy_j, failed = charges(problem, np.array([[True]]))
    # 0.1 s of upload at 0.1 W, then 4 s at 0.5 W.
    assert (energy_j[0], failed[0]) == (pytest.approx(2.01), True)
