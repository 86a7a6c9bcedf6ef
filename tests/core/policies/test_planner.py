import itertools

import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.policies.planner import Planner, PlannerOptions, place, placement_problem
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world


def tiny_world(seed, *settings):
    tiny = ["network.nodes=3", "network.users=4", "network.cache_bits=8e5", "tasks.kinds=5"]
    return build_world(load_scenario("paper", [*tiny, "policy=planner", f"seed={seed}", *settings]))


def placements(world):
    """Every way to fill the caches, as one set of tasks for each node."""
    bits = world.catalogue.result_bits
    subsets = (itertools.combinations(range(len(bits)), size) for size in range(4))
    fitting = [s for s in itertools.chain(*subsets) if bits[list(s)].sum() <= world.cache_bits[0]]
    return itertools.product(fitting, repeat=world.nodes)


@pytest.mark.parametrize("neighbours", [0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_the_programme_matches_brute_force(seed, neighbours):
    world = tiny_world(seed, f"network.neighbours={neighbours}", "evaluation.slots=1000000")
    miss_cost = np.random.default_rng(seed).uniform(0.06, 0.5, (3, 5))
    chance = [1 - (1 - world.demands[node]["preference"]) ** 4 for node in range(3)]

    def cost(held):
        total = 0.0
        for node, task in itertools.product(range(3), range(5)):
            if task not in held[node]:
                sold = any(task in held[seller] for seller in world.topology.neighbours[node])
                price = world.base_prices[0][task] / 1e6 if sold else miss_cost[node, task]
                total += chance[node][task] * price
        return total

    found = place(placement_problem(world), miss_cost, PlannerOptions(gap=0, branch_limit=10**6))
    held = [set(np.flatnonzero(row > 0.5)) for row in found]
    assert cost(held) == pytest.approx(min(map(cost, placements(world))), rel=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_no_fixed_placement_simulates_much_cheaper(seed, monkeypatch):
    """Here the linearised miss costs are on trial too."""
    world = tiny_world(seed, "network.nodes=2", "network.cache_bits=5e5", "evaluation.slots=100")
    planned = simulate(world).summary["cost"]

    def simulated(held):
        def team(sites, world):
            policies = [Planner(site) for site in sites]
            for policy, own in zip(policies, held, strict=True):
                policy.scores = np.where(np.isin(np.arange(5), own), 1, -np.inf)
            return policies

        monkeypatch.setattr(Planner, "team", team)
        return simulate(world).summary["cost"]

    assert planned <= 1.02 * min(map(simulated, placements(world)))


def test_a_trace_is_refused(tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("object\n" + "".join(f"o{i % 7}\n" for i in range(1000)))
    with pytest.raises(InputError, match="true preferences"):
        simulate(load_scenario("paper", ["policy=planner", f"trace.path={log}"]))
