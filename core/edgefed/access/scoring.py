"""What a decision costs: the uplink's rates and the best split of the server.

The compiled functions take one group's terms, [device, 7], and write into arrays that the caller
owns, so that a search allocates nothing as it runs.
"""

import math

import numpy as np

from edgefed.access.problem import (
    BITS,
    DEADLINE_S,
    LOCAL_COST,
    OMA,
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
)
from edgefed.base.compiled import compiled

# The rows of the [3, device] array that `score` fills.
UPLOAD_S, FLOOR, SHARE = range(3)


@compiled
def sort_weakest_first(group: np.ndarray, order: np.ndarray) -> None:
    """The reverse of the decoding order, in which the lower index wins a tie."""
    for device in range(len(group)):
        place = device
        while place > 0 and group[order[place - 1], RECEIVED_W] >= group[device, RECEIVED_W]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = device


@compiled
def rate_bps(link: Uplink, received_w: float, interference_w: float, senders: int) -> float:
    """Shannon's rate: on the whole band for NOMA, on an equal slice of it for OMA."""
    bandwidth_hz, noise_w, mode = link
    if mode == OMA:
        return bandwidth_hz / senders * math.log2(1 + received_w * senders / noise_w)
    return bandwidth_hz * math.log2(1 + received_w / (noise_w + interference_w))


@compiled
def fill_uploads(
    group: np.ndarray, order: np.ndarray, link: Uplink, offload: np.ndarray, work: np.ndarray
) -> None:
    """Each offloader's upload time. With cancellation it hears only weaker devices (Eq. 3)."""
    mode = link[2]
    senders, interference_w = 0, 0.0
    for device in range(len(group)):
        senders += offload[device]
        if mode == TOTAL:
            interference_w += group[device, RECEIVED_W]
    for place in range(len(group)):
        device = order[place]
        received_w = group[device, RECEIVED_W]
        work[UPLOAD_S, device] = 0.0
        if offload[device]:
            rate = rate_bps(link, received_w, interference_w, senders)
            work[UPLOAD_S, device] = group[device, BITS] / rate
        if mode == SIC_ALL or (mode == SIC and offload[device]):
            interference_w += received_w


@compiled
def fill_shares(group: np.ndarray, offload: np.ndarray, work: np.ndarray) -> None:
    """Minimise Σ weight / share: the optimum is max(floor, √weight / ν), with ν making the sum 1.

    Pinning a share at its floor leaves less for the rest, so repeat until no other falls short.
    """
    per_root = math.inf
    for _ in range(len(group) + 1):
        spare, roots = 1.0, 0.0
        for device in range(len(group)):
            if offload[device]:
                root = math.sqrt(group[device, SERVER_WEIGHT])
                if root * per_root > work[FLOOR, device]:
                    roots += root
                else:
                    spare -= work[FLOOR, device]
        lowered = spare / roots if roots > 0 else 0.0
        if lowered >= per_root:
            break
        per_root = lowered
    for device in range(len(group)):
        wanted = math.sqrt(group[device, SERVER_WEIGHT]) * per_root
        work[SHARE, device] = max(work[FLOOR, device], wanted) if offload[device] else 0.0


@compiled
def score(
    group: np.ndarray, order: np.ndarray, link: Uplink, offload: np.ndarray, work: np.ndarray
) -> float:
    """The cost of a decision under its best shares, or infinity if it must miss a deadline."""
    fill_uploads(group, order, link, offload, work)
    cost, floors = 0.0, 0.0
    for device in range(len(group)):
        if offload[device]:
            slack_s = group[device, DEADLINE_S] - work[UPLOAD_S, device]
            work[FLOOR, device] = group[device, SERVER_S] / slack_s if slack_s > 0 else math.inf
            floors += work[FLOOR, device]
            cost += group[device, UPLOAD_WEIGHT] * work[UPLOAD_S, device]
        else:
            cost += group[device, LOCAL_COST]
    if not (floors <= 1 + TOLERANCE and cost < math.inf):
        return math.inf
    fill_shares(group, offload, work)
    for device in range(len(group)):
        if offload[device]:
            cost += group[device, SERVER_WEIGHT] / work[SHARE, device]
    return cost


@compiled
def charge(
    group: np.ndarray, order: np.ndarray, link: Uplink, offload: np.ndarray, work: np.ndarray
) -> tuple[float, bool]:
    """What the devices pay for a decision, and whether it failed.

    After a failure every offloader has paid for its upload and then computes the task itself.
    """
    cost = score(group, order, link, offload, work)
    if cost < math.inf:
        return cost, False
    cost = 0.0
    for device in range(len(group)):
        cost += group[device, LOCAL_COST] + group[device, UPLOAD_WEIGHT] * work[UPLOAD_S, device]
    return cost, True


def upload_times(group: np.ndarray, link: Uplink, offload: np.ndarray) -> np.ndarray:  # [device]
    order, work = np.empty(len(group), np.int64), np.empty((3, len(group)))
    sort_weakest_first(group, order)
    fill_uploads(group, order, link, offload, work)
    return work[UPLOAD_S]


def cheapest_of(problem: Problem, candidates: np.ndarray) -> Allocation:
    """Each group's cheapest decision among `candidates`, [group, candidate, device]."""
    assert candidates.shape[::2] == problem.shape
    candidates = np.array(candidates, dtype=bool, order="C")
    return Allocation(*_cheapest_of(problem.terms, problem.uplink, candidates))


def allocate(problem: Problem, offload: np.ndarray) -> Allocation:
    """The best shares for given decisions, [group, device]."""
    return cheapest_of(problem, offload[:, None])


def charges(problem: Problem, offload: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`charge` for every group."""
    assert offload.shape == problem.shape
    return _charges(problem.terms, problem.uplink, np.array(offload, dtype=bool, order="C"))


@compiled
def _cheapest_of(
    terms: np.ndarray, link: Uplink, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    groups, devices, _ = terms.shape
    offload, shares = np.zeros((groups, devices), np.bool_), np.zeros((groups, devices))
    costs = np.full(groups, math.inf)
    order, work = np.empty(devices, np.int64), np.empty((3, devices))
    for row in range(groups):
        sort_weakest_first(terms[row], order)
        for candidate in range(candidates.shape[1]):
            cost = score(terms[row], order, link, candidates[row, candidate], work)
            if cost < costs[row]:
                costs[row] = cost
                for device in range(devices):
                    offload[row, device] = candidates[row, candidate, device]
                    shares[row, device] = work[SHARE, device]
    return offload, shares, costs


@compiled
def _charges(terms: np.ndarray, link: Uplink, offload: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups, devices, _ = terms.shape
    costs, failed = np.empty(groups), np.empty(groups, np.bool_)
    order, work = np.empty(devices, np.int64), np.empty((3, devices))
    for row in range(groups):
        sort_weakest_first(terms[row], order)
        costs[row], failed[row] = charge(terms[row], order, link, offload[row], work)
    return costs, failed
