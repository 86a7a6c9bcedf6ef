"""The measurements behind `edgefed reproduce mtfnn`."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from edgefed.access import equivariant
from edgefed.access.branch_and_bound import solve_by_branch_and_bound
from edgefed.access.exact import solve_by_enumeration, solve_exactly
from edgefed.access.multitask.mtfnn import Mtfnn
from edgefed.access.multitask.offloading import Devices, offloading_problem, sample_devices
from edgefed.access.problem import Problem
from edgefed.access.scoring import allocate
from edgefed.base.seeds import generator
from edgefed.scenario.access import Constants

SAMPLES = {2: 40_000, 3: 50_000, 4: 80_000, 5: 100_000}  # Section IV-B; a fifth are for testing
SHOWN_GROUPS = 40

Method = Callable[[Devices], tuple[np.ndarray, np.ndarray]]  # gives decisions and shares

SOLVERS: dict[str, Method] = {
    "branch and bound": lambda groups: solve_by_branch_and_bound(_problem(groups))[:2],
    "enumeration": lambda groups: solve_by_enumeration(_problem(groups))[:2],
    "exact": lambda groups: solve_exactly(_problem(groups))[0][:2],
    "equivariant": lambda groups: equivariant.predict(_problem(groups), doubtful=0)[:2],
    "re-scored": lambda groups: equivariant.predict(_problem(groups))[:2],
}


def network(devices: int, sort: bool, steps: int, seed: int) -> dict[str, Any]:
    training = sample_devices(generator(seed, "training"), SAMPLES[devices] * 4 // 5, devices)
    model = Mtfnn(devices, sort)
    model.fit(training, solve_exactly(_problem(training))[0], steps, seed)
    return _measure(model.predict, devices, SAMPLES[devices] // 5, seed)


def solver(name: str, devices: int, groups: int, seed: int) -> dict[str, Any]:
    return _measure(SOLVERS[name], devices, groups, seed)


def _problem(groups: Devices) -> Problem:
    return offloading_problem(groups, Constants())


def _measure(method: Method, devices: int, groups: int, seed: int) -> dict[str, Any]:
    """Section V-A's measures on unseen groups, and the cost of acting on the decisions."""
    unseen = sample_devices(generator(seed, "testing"), groups, devices)
    problem = _problem(unseen)
    best, _ = solve_exactly(problem)
    method(unseen.take(slice(2)))  # loading code is not part of the time
    started_s = time.process_time()
    offload, shares = method(unseen)
    elapsed_s = time.process_time() - started_s
    cost = allocate(problem, offload).cost
    infeasible = np.isinf(cost)
    cost[infeasible] = allocate(problem, np.zeros_like(offload)).cost[infeasible]
    return {
        "accuracy_percent": 100 * (offload == best.offload).all(axis=1).mean(),
        "share_mse": np.square(shares - best.shares).mean(),
        "regret_percent": 100 * (cost / best.cost - 1).mean(),
        "infeasible_percent": 100 * infeasible.mean(),
        "time_us": 1e6 * elapsed_s / groups,
        "shares": {"predicted": shares[:SHOWN_GROUPS], "optimal": best.shares[:SHOWN_GROUPS]},
    }
