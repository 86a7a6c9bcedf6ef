"""The exact solver: the answer of scoring all 2^N decisions, without visiting most of them.

The search adds offloaders from the weakest signal to the strongest, so a device's interference is
known when it is added. Adding one never makes another's upload or share cheaper, which gives the
lower bounds. Bounds only discard: every decision that survives them is costed by `score`.
"""

import math

import numpy as np

from edgefed.access.problem import (
    BITS,
    DEADLINE_S,
    LOCAL_COST,
    RECEIVED_W,
    SERVER_S,
    SERVER_WEIGHT,
    SIC,
    SIC_ALL,
    TOLERANCE,
    TOTAL,
    UPLOAD_WEIGHT,
    Allocation,
    Problem,
    Uplink,
    decision_of,
)
from edgefed.access.scoring import SHARE, cheapest_of, rate_bps, score, sort_weakest_first
from edgefed.base.compiled import compiled

# A step is one set of offloaders, so this many always settle a group of up to 20 devices.
MAX_STEPS = 1 << 20

# Costs this close are a tie: equal sums differ in their last bits when taken in another order.
TIE = 1e-13

# The columns of `past`, which has a row for each count of offloaders: the decided devices' local
# and upload costs, the offloaders' sums of √server weight, of least shares and of received power,
# and the guess g of `_look_ahead`.
SPENT, ROOTS, FLOORS, HEARD_W, GUESS = range(5)
# The columns of `ahead`, for each undecided device: its upload's cost and its least share if it
# offloads next, and the two lower bounds on the cost of it and all after it.
UPLOAD_COST, NEEDED, REST_ALONE, REST_PRICED = range(4)


def solve_exactly(problem: Problem, max_steps: int = MAX_STEPS) -> tuple[Allocation, np.ndarray]:
    """The cheapest decisions, and whether each group's search ended within `max_steps`.

    A search that was cut short gives the best that it had found, which may be nothing feasible.
    """
    offload, shares, cost, proved = _solve(problem.terms, problem.uplink, max_steps)
    return Allocation(offload, shares, cost), proved


def solve_by_enumeration(problem: Problem) -> Allocation:
    """Score all 2^N decisions: the paper's exhaustive search, kept as a baseline."""
    groups, devices = problem.shape
    decisions = decision_of(np.arange(1 << devices), devices)
    return cheapest_of(problem, np.broadcast_to(decisions, (groups, *decisions.shape)))


@compiled
def _solve(
    terms: np.ndarray, link: Uplink, max_steps: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    groups, devices, _ = terms.shape
    best, shares = np.zeros((groups, devices), np.bool_), np.zeros((groups, devices))
    costs, proved = np.full(groups, math.inf), np.ones(groups, np.bool_)
    order, work = np.empty(devices, np.int64), np.empty((3, devices))
    offload, cursor = np.empty(devices, np.bool_), np.empty(devices + 1, np.int64)
    past, ahead = np.empty((devices + 1, 5)), np.empty((devices + 1, devices + 1, 4))

    for row in range(groups):
        group = terms[row]
        sort_weakest_first(group, order)
        offload[:] = False
        past[0] = 0.0
        cursor[0], depth, steps, best_roots = 0, 0, 1, 0.0
        _look_ahead(group, order, link, past, ahead, 0, 0)
        while depth >= 0:
            place, spent, roots = cursor[depth], past[depth, SPENT], past[depth, ROOTS]
            guess = past[depth, GUESS]
            bound = spent + max(
                roots * roots + ahead[depth, place, REST_ALONE],
                guess * (2 * roots - guess) + ahead[depth, place, REST_PRICED],
            )
            promising = bound < math.inf and bound <= costs[row] * (1 + TOLERANCE)

            if promising and place < devices:
                device = order[place]
                cursor[depth] += 1
                past[depth, SPENT] += group[device, LOCAL_COST]  # for when the search returns
                if ahead[depth, place, UPLOAD_COST] == math.inf:
                    continue
                if steps >= max_steps:
                    proved[row] = False
                    break
                offload[device] = True
                past[depth + 1, SPENT] = spent + ahead[depth, place, UPLOAD_COST]
                past[depth + 1, ROOTS] = roots + math.sqrt(group[device, SERVER_WEIGHT])
                past[depth + 1, FLOORS] = past[depth, FLOORS] + ahead[depth, place, NEEDED]
                past[depth + 1, HEARD_W] = past[depth, HEARD_W] + group[device, RECEIVED_W]
                past[depth + 1, GUESS] = max(best_roots, past[depth + 1, ROOTS])
                depth, steps = depth + 1, steps + 1
                cursor[depth] = place + 1
                _look_ahead(group, order, link, past, ahead, depth, place + 1)
                continue

            if promising:
                cost = score(group, order, link, offload, work)
                tied = cost < math.inf and cost <= costs[row] * (1 + TIE)
                if cost < costs[row] * (1 - TIE) or (tied and _precedes(offload, best[row])):
                    costs[row], best_roots = cost, roots
                    for device in range(devices):
                        best[row, device] = offload[device]
                        shares[row, device] = work[SHARE, device]
            depth -= 1
            if depth >= 0:
                offload[order[cursor[depth] - 1]] = False
    return best, shares, costs, proved


@compiled
def _look_ahead(
    group: np.ndarray,
    order: np.ndarray,
    link: Uplink,
    past: np.ndarray,
    ahead: np.ndarray,
    depth: int,
    first: int,
) -> None:
    """Price each undecided device as the next offloader, and bound the cost of all after it.

    Without floors the server costs R², where R is the offloaders' sum of √weight. One bound lets
    each device join as if no other would. The other uses R² ≥ 2gR − g², true for any guess g and
    tight at the best decision's R. Either way the devices no longer depend on each other.
    """
    devices, mode = len(group), link[2]
    roots, guess = past[depth, ROOTS], past[depth, GUESS]
    ahead[depth, devices, REST_ALONE] = ahead[depth, devices, REST_PRICED] = 0.0
    for place in range(devices - 1, first - 1, -1):
        device = order[place]
        local, weight = group[device, LOCAL_COST], group[device, SERVER_WEIGHT]
        root = math.sqrt(weight)
        joining = weight + 2 * roots * root
        upload_cost = math.inf
        if joining <= local:
            heard_w = past[depth, HEARD_W] if mode == SIC else 0.0
            for other in range(devices if mode == TOTAL else place if mode == SIC_ALL else 0):
                heard_w += group[order[other], RECEIVED_W]
            rate = rate_bps(link, group[device, RECEIVED_W], heard_w, depth + 1)
            upload_s = group[device, BITS] / rate
            slack_s = group[device, DEADLINE_S] - upload_s
            needed = group[device, SERVER_S] / slack_s
            fits = slack_s > 0 and past[depth, FLOORS] + needed <= 1 + TOLERANCE
            # A device that gains nothing by joining now cannot gain after others have joined.
            if fits and group[device, UPLOAD_WEIGHT] * upload_s + joining <= local:
                upload_cost = group[device, UPLOAD_WEIGHT] * upload_s
                ahead[depth, place, NEEDED] = needed
        ahead[depth, place, UPLOAD_COST] = upload_cost
        alone = min(local, upload_cost + joining)
        priced = min(local, upload_cost + 2 * guess * root)
        ahead[depth, place, REST_ALONE] = ahead[depth, place + 1, REST_ALONE] + alone
        ahead[depth, place, REST_PRICED] = ahead[depth, place + 1, REST_PRICED] + priced


@compiled
def _precedes(offload: np.ndarray, other: np.ndarray) -> bool:
    """Whether a decision has the lower class index."""
    for device in range(len(offload)):
        if offload[device] != other[device]:
            return other[device]
    return False
