"""The baseline: the multi-task paper's P1 as a mixed-integer nonlinear program, given to SCIP.

It shares no arithmetic with the exact solver, so each is a check on the other.
"""

import math
from typing import Any

import numpy as np

from edgefed.access.problem import OMA, RECEIVED_W, SIC, SIC_ALL, Allocation, Problem, Uplink
from edgefed.base.errors import InputError, RunError

TIME_LIMIT_S = 60


def load_scip() -> Any:
    try:
        import pyscipopt
    except ImportError as error:
        raise InputError(
            "Branch and bound needs PySCIPOpt. Install it with: pip install 'edgefed[scip]'"
        ) from error
    return pyscipopt


def solve_by_branch_and_bound(problem: Problem) -> Allocation:
    """SCIP's own decisions, shares and costs, right to its tolerance of about 1e-6."""
    scip = load_scip()
    try:
        answers = [_solve_group(scip, group, problem.uplink) for group in problem.terms]
    except Exception as error:  # PySCIPOpt raises nothing narrower
        raise RunError(f"Branch and bound failed ({error}). Use the exact method.") from error
    return Allocation(*map(np.array, zip(*answers, strict=True)))


def _solve_group(
    scip: Any, group: np.ndarray, link: Uplink
) -> tuple[np.ndarray, np.ndarray, float]:
    model = scip.Model()
    model.hideOutput()
    model.setParam("limits/time", TIME_LIMIT_S)
    # On programs this small, SCIP's default heuristics cost more than the search that they save.
    model.setHeuristics(scip.SCIP_PARAMSETTING.OFF)
    model.setPresolve(scip.SCIP_PARAMSETTING.FAST)
    model.setSeparating(scip.SCIP_PARAMSETTING.FAST)

    offload = [model.addVar(vtype="B") for _ in group]
    shares = [model.addVar(ub=1) for _ in group]
    model.addCons(scip.quicksum(shares) <= 1)
    costs = []
    for device, (x, share, terms) in enumerate(zip(offload, shares, group, strict=True)):
        bits, received_w, local_cost, upload_weight, server_weight, server_s, deadline_s = terms
        if math.isinf(local_cost):
            model.addCons(x == 1)
        else:
            costs.append(local_cost * (1 - x))
        if deadline_s == 0 or received_w == 0:
            model.addCons(x == 0)
            continue
        upload_s, slowdown = model.addVar(ub=deadline_s), model.addVar(ub=deadline_s / server_s)
        efficiency = _efficiency(scip, model, group[:, RECEIVED_W], offload, device, link)
        # Rotated cones, which ask nothing of a device that stays local.
        model.addCons(upload_s * efficiency >= bits / link[0] * x * x)
        model.addCons(slowdown * share >= x * x)
        model.addCons(upload_s + server_s * slowdown <= deadline_s)
        costs.append(upload_weight * upload_s + server_weight * slowdown)
    model.setObjective(scip.quicksum(costs))
    model.optimize()

    if model.getStatus() == "infeasible":
        return np.zeros(len(group), bool), np.zeros(len(group)), math.inf
    if model.getStatus() != "optimal":
        raise RuntimeError(f"SCIP's status is '{model.getStatus()}'")
    chosen = np.array([model.getVal(x) > 0.5 for x in offload])
    return chosen, chosen * np.array([model.getVal(y) for y in shares]), model.getObjVal()


def _efficiency(
    scip: Any, model: Any, received_w: np.ndarray, offload: list[Any], device: int, link: Uplink
) -> Any:
    """A variable that cannot exceed the device's bit/s per Hz of the whole band."""
    _, noise_w, mode = link
    own_w, others = received_w[device], [j for j in range(len(offload)) if j != device]
    weaker = [j for j in others if (received_w[j], -j) < (own_w, -device)]
    if mode not in (SIC, OMA):
        heard_w = received_w[weaker].sum() if mode == SIC_ALL else received_w.sum()
        fixed = math.log2(1 + own_w / (noise_w + heard_w))
        return model.addVar(lb=fixed, ub=fixed)
    alone = math.log2(1 + own_w / noise_w)
    efficiency = model.addVar(ub=alone)
    if mode == OMA:
        senders = 1 + scip.quicksum(offload[j] for j in others)
        nats = scip.log(senders + noise_w / own_w) + math.log(own_w / noise_w)
        model.addCons(efficiency * senders <= nats / math.log(2))
        return efficiency
    # Powers can differ by more than SCIP's tolerance allows in one sum. So each possible strongest
    # interferer has a limit of its own, in its own units, which is lifted if that device is silent.
    for j in weaker:
        unit_w = max(received_w[j], noise_w)
        below = (k for k in weaker if (received_w[k], -k) < (received_w[j], -j))
        heard = (noise_w + received_w[j]) / unit_w + scip.quicksum(
            received_w[k] / unit_w * offload[k] for k in below
        )
        limit = math.log2(own_w / unit_w) + scip.log(unit_w / own_w + heard**-1) / math.log(2)
        model.addCons(efficiency <= limit + alone * (1 - offload[j]))
    return efficiency
