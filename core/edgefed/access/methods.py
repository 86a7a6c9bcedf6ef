"""Every way of choosing who offloads, by the name that a scenario gives it."""

from collections.abc import Callable

import numpy as np

from edgefed.access import equivariant
from edgefed.access.branch_and_bound import solve_by_branch_and_bound
from edgefed.access.cache_aided.learners import Bla, EpsilonGreedy, Learner, Saq
from edgefed.access.cache_aided.paper_learners import ForgetfulBla, PaperBla, PaperSaq
from edgefed.access.exact import solve_exactly
from edgefed.access.multitask.offloading import Devices, offloading_problem
from edgefed.access.problem import Problem
from edgefed.scenario.access import Constants, DeviceMethod

LEARNERS: dict[str, Callable[[Problem], Learner]] = {
    "bla": Bla,
    "saq": Saq,
    "epsilon-greedy": EpsilonGreedy,
    "bla-paper": PaperBla,
    "bla-reset": ForgetfulBla,
    "saq-paper": PaperSaq,
}

RULES: dict[str, Callable[[Problem], np.ndarray]] = {
    "exact": lambda problem: solve_exactly(problem)[0].offload,
    "learned": lambda problem: equivariant.predict(problem).offload,
    "scip": lambda problem: solve_by_branch_and_bound(problem).offload,
    "all-local": lambda problem: np.zeros(problem.shape, bool),
    "all-offload": lambda problem: problem.has_task,
}

MTFNN_STEPS = 3_000

# The paper's network reads the devices as they are. The rest read them as a Problem.
Chooser = Callable[[Devices, Problem, np.random.Generator], np.ndarray]


def prepare(
    method: DeviceMethod,
    constants: Constants,
    practice: Callable[[], Devices],
    rng: np.random.Generator,
) -> Chooser:
    """A frozen way to decide. A method that has to learn does so here, on the `practice` groups."""
    if method in RULES:
        return lambda devices, problem, rng: RULES[method](problem)
    groups = practice()
    sample = offloading_problem(groups, constants)
    if method == "mtfnn":
        from edgefed.access.multitask.mtfnn import Mtfnn

        network = Mtfnn(sample.shape[1])
        network.fit(groups, solve_exactly(sample)[0], MTFNN_STEPS, int(rng.integers(2**63)))
        return lambda devices, problem, rng: network.predict(devices)[0] & problem.has_task
    learner = LEARNERS[method](sample)
    learner.play(sample, rng)
    return lambda devices, problem, rng: learner.play(problem, rng, learn=False)
