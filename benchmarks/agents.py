"""CPU time to come within a tenth of `planner` on `paper`: bicc against Stable-Baselines3.

Each library learner trains one model for all nodes on as many replicas as bicc, and chooses only
what to cache, leaving offloading to the estimated split, which is the easier problem. It gets ten
times bicc's CPU time. Imports, compilation and evaluation are outside every timing.
"""

import time

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from edgefed.envs import EdgeVectorEnv, evaluate_agent
from edgefed.envs.sb3 import Sb3VectorEnv
from edgefed.runs.inline import InlineRun, initial_model, simulate
from edgefed.scenario import Scenario, load_scenario
from edgefed.workloads.building import build_world
from harness import report

GOAL = 1.10  # over planner's cost
CONTROLS = ("cache",)
CHECKS = 5
# As in examples/train_with_sb3.py: a short horizon and scaled rewards suit this environment.
DISCOUNT = 0.8
PEERS = {"A2C": (A2C, {}), "PPO": (PPO, {"n_steps": 32, "batch_size": 448})}


class Deadline(BaseCallback):
    """Stops training after some CPU time, and evaluates a few times on the way."""

    def __init__(self, scenario: Scenario, budget_s: float) -> None:
        super().__init__()
        self._scenario, self._leg_s = scenario, budget_s / CHECKS
        self.costs: list[float] = []
        self._leg_began_s = time.process_time()

    def _on_step(self) -> bool:
        if time.process_time() - self._leg_began_s >= self._leg_s:
            measures = evaluate_agent(
                self._scenario,
                lambda seen: self.model.predict(seen, deterministic=True)[0],
                CONTROLS,
            )
            self.costs.append(measures["cost"])
            self._leg_began_s = time.process_time()
        return len(self.costs) < CHECKS


def train_bicc(scenario: Scenario, goal_cost: float) -> tuple[float, float, float]:
    """CPU seconds until the model first meets the goal, and in all, and the final cost."""
    world = build_world(scenario)
    run, spent_s, reached_s = InlineRun(world, initial_model(world)), 0.0, float("inf")
    for _ in range(scenario.training.rounds):
        began_s = time.process_time()
        next(run.rounds())
        spent_s += time.process_time() - began_s
        if (
            reached_s > spent_s
            and simulate(world, run.federation.model).summary["cost"] <= goal_cost
        ):
            reached_s = spent_s
    return reached_s, spent_s, simulate(world, run.federation.model).summary["cost"]


def main() -> None:
    scenario = load_scenario("paper")
    planned = simulate(scenario.changed({"policy": "planner"})).summary["cost"]
    simulate(scenario.changed({"training.rounds": 1, "evaluation.slots": 2}))  # compiles
    reached_s, whole_s, cost = train_bicc(scenario, GOAL * planned)
    report(f"bicc: CPU time to {GOAL} of planner", reached_s, "s")
    report("bicc: CPU time of all its training", whole_s, "s")
    report("bicc: final cost over planner's", cost / planned, at_most=GOAL)

    copies = scenario.training.replicas * scenario.network.nodes
    for name, (algorithm, settings) in PEERS.items():
        env = Sb3VectorEnv(EdgeVectorEnv(scenario, num_envs=copies, node=None, controls=CONTROLS))
        scaled = VecNormalize(env, norm_obs=False, gamma=DISCOUNT)
        model = algorithm(
            "MlpPolicy", scaled, gamma=DISCOUNT, seed=scenario.seed, device="cpu", **settings
        )
        model.learn(copies)  # compiles, and imports what torch's optimisers need
        deadline = Deadline(scenario, 10 * whole_s)
        model.learn(10**12, deadline)
        best = min(deadline.costs) / planned
        report(f"{name}: best cost over planner's in ten times all bicc's training", best)
        legs = next((i for i, c in enumerate(deadline.costs) if c <= GOAL * planned), CHECKS)
        slower = legs / CHECKS * 10 * whole_s / reached_s
        report(
            f"{name}: CPU time without reaching {GOAL}, over bicc's to it", slower, "x", at_least=10
        )


if __name__ == "__main__":
    main()
