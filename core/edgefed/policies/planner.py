"""`planner`: the best fixed placement for the true preferences. A reference, not a proven bound."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from edgefed.base.errors import InputError, RunError
from edgefed.base.seeds import generator
from edgefed.base.settings import Settings
from edgefed.contracts import MICRO
from edgefed.policies.congestion import added_costs
from edgefed.policies.interface import Action, Policy, Site, View
from edgefed.policies.split import estimated_split, split_misses
from edgefed.world import World
from edgefed.world.topology import NOBODY

MAX_PLACES = 50_000  # nodes × kinds
_LINEARISATIONS = 4
_SAMPLED_SLOTS = 200
# A node can cache only what it is asked for, so it is given no task that it would long wait for.
_LEAST_EXPECTED_REQUESTS = 6


class PlannerOptions(Settings):
    # Limits on work, not on time, so that the plan is the same on a busy machine.
    gap: float = Field(0.005, ge=0, le=1)
    branch_limit: int = Field(100, ge=1, le=10**9)


class Placement(NamedTuple):
    """The problem of choosing what each node holds."""

    chance: np.ndarray  # [node, task]: that the task is requested in a slot
    share_cost: np.ndarray  # [task]
    result_bits: np.ndarray  # [task]
    cache_bits: np.ndarray  # [node]
    reach: np.ndarray  # bool [node, node]: the node itself, and those that sell to it
    allowed: np.ndarray  # bool [node, task]


class Planner(Policy):
    centralised = True
    Options = PlannerOptions
    scores: np.ndarray  # [task]

    @classmethod
    def team(cls, sites: Sequence[Site], world: World) -> list[Self]:
        team = [cls(site) for site in sites]
        problem = placement_problem(world)
        held = place(problem, _linearise(problem, sites), team[0].options) > 0.5
        for policy, own, chance in zip(team, held, problem.chance, strict=True):
            # The likeliest of the rest fill the space of results that have not yet arrived.
            policy.scores = 2 * own + chance
        return team

    def act(self, view: View) -> Action:
        return Action(self.scores[view.task], estimated_split(self.site, view))


def placement_problem(world: World) -> Placement:
    scenario, catalogue, nodes = world.scenario, world.catalogue, world.nodes
    if any("preference" not in world.demands[node] for node in range(nodes)):
        raise InputError(
            "planner needs true preferences, which a trace or any other stream of requests lacks. "
            "Try clairvoyant."
        )
    if nodes * catalogue.kinds > MAX_PLACES:
        raise InputError(f"planner takes at most {MAX_PLACES:,} nodes × kinds. Try greedy.")
    preference = np.stack([world.demands[node]["preference"] for node in range(nodes)])
    chance = 1 - (1 - preference) ** np.full(nodes, scenario.network.users)[:, None]
    reach = np.eye(nodes, dtype=np.bool_)
    for node, sellers in enumerate(world.topology.neighbours):
        reach[node, np.setdiff1d(sellers, [NOBODY, *scenario.market.refusing])] = True
    allowed = chance * scenario.evaluation.slots >= _LEAST_EXPECTED_REQUESTS
    share_cost = world.base_prices[0] / MICRO
    return Placement(chance, share_cost, catalogue.result_bits, world.cache_bits, reach, allowed)


def place(
    problem: Placement, miss_cost: np.ndarray, options: PlannerOptions | None = None
) -> np.ndarray:
    """Who holds what [node, task], given each miss's cost. Without options, in fractions.

    There are variables for `held` [node, task] and `uncovered` [group, task], where a group is
    the nodes that reach the same caches.
    """
    nodes, kinds = problem.chance.shape
    reach, group = np.unique(problem.reach, axis=0, return_inverse=True)
    buying = problem.chance * problem.share_cost
    missing = np.zeros((len(reach), kinds))
    np.add.at(missing, group, np.maximum(problem.chance * miss_cost - buying, 0))
    # The last variable is fixed at one: it carries the constant, so that the gap is the cost's.
    costs = np.concatenate([-buying.ravel(), missing.ravel(), [buying.sum()]])
    unit_bits = problem.result_bits.mean()
    fits = sparse.kron(sparse.eye(nodes), problem.result_bits[None] / unit_bits)
    covers = sparse.kron(reach.astype(float), sparse.eye(kinds))
    matrix = sparse.bmat(
        [[fits, None, np.zeros((nodes, 1))], [-covers, -sparse.eye(missing.size), None]], "csr"
    )
    limits = np.concatenate([problem.cache_bits / unit_bits, np.full(missing.size, -1)])
    places = np.arange(len(costs)) < nodes * kinds
    lowest, highest = np.zeros(len(costs)), np.ones(len(costs))
    lowest[-1], highest[places] = 1, problem.allowed.ravel()
    solution = milp(
        costs,
        integrality=places & (options is not None),
        bounds=Bounds(lowest, highest),
        constraints=LinearConstraint(matrix, ub=limits),
        options=options and {"mip_rel_gap": options.gap, "node_limit": options.branch_limit},
    )
    if solution.x is None:
        raise RunError(f"planner found no placement: {solution.message} Raise agent.branch_limit.")
    held: np.ndarray = solution.x[places].reshape(nodes, kinds)
    return held


def _linearise(problem: Placement, sites: Sequence[Site]) -> np.ndarray:
    """Each miss's cost [node, task] at the congestion of the placement that those costs lead to."""
    rng = generator(sites[0].scenario.seed, "planner")
    miss_cost = np.stack(
        [_added_cost(site, np.zeros(problem.chance.shape[1]), rng) for site in sites]
    )
    for step in range(1, _LINEARISATIONS + 1):
        uncovered = np.clip(1 - problem.reach @ place(problem, miss_cost), 0, 1)
        for node, site in enumerate(sites):
            added = _added_cost(site, problem.chance[node] * uncovered[node], rng)
            miss_cost[node] += (added - miss_cost[node]) / step  # averaging damps the swings
    return miss_cost


def _added_cost(site: Site, miss_chance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What a miss of each task adds on average, in slots with misses drawn at these chances."""
    kinds = len(miss_chance)
    slot, task = np.divmod(np.arange(_SAMPLED_SLOTS * kinds), kinds)
    miss = rng.random(len(task)) < miss_chance[task]
    sent = split_misses(site, slot, task, miss)
    added = added_costs(site, slot, task, miss & ~sent, sent).cheaper
    mean: np.ndarray = added.reshape(_SAMPLED_SLOTS, kinds).mean(axis=0)
    return mean
