"""CPU time to beat the best rule on `iot` by a fifth: bicc against Stable-Baselines3.

No untrained policy meets that goal. Each library learner trains one model for all nodes through
the Gymnasium environment, and chooses only what to cache, leaving offloading to the estimated
split. It gets ten times the CPU time that bicc needed. Imports, compilation and evaluation are
outside every timing.
"""

import time

from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from edgefed.envs import EdgeVectorEnv, evaluate_agent
from edgefed.envs.sb3 import Sb3VectorEnv
from edgefed.policies import RULES
from edgefed.runs.inline import InlineRun, initial_model, simulate
from edgefed.scenario import Scenario, load_scenario
from edgefed.workloads.building import build_world
from harness import report

GOAL = 0.8  # over the best rule's cost
CHECK_EVERY_ROUNDS = 2
CONTROLS = ("cache",)
CHECKS = 2
# As in examples/train_with_sb3.py: a short horizon and scaled rewards suit this environment.
DISCOUNT = 0.8
PEERS = {"A2C": (A2C, {}), "PPO": (PPO, {"n_steps": 32, "batch_size": 224})}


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
    for number in range(1, scenario.training.rounds + 1):
        began_s = time.process_time()
        next(run.rounds())
        spent_s += time.process_time() - began_s
        if (
            reached_s > spent_s
            and number % CHECK_EVERY_ROUNDS == 0
            and simulate(world, run.federation.model).summary["cost"] <= goal_cost
        ):
            reached_s = spent_s
    return reached_s, spent_s, simulate(world, run.federation.model).summary["cost"]


def main() -> None:
    scenario = load_scenario("iot")
    rule = min(simulate(scenario.changed({"policy": name})).summary["cost"] for name in RULES)
    simulate(scenario.changed({"training.rounds": 1}))  # compiles
    reached_s, whole_s, cost = train_bicc(scenario, GOAL * rule)
    report(f"bicc: CPU time to {GOAL} of the best rule", reached_s, "s")
    report("bicc: CPU time of all its training", whole_s, "s")
    report("bicc: final cost over the best rule's", cost / rule, at_most=GOAL)
    budget_s = 10 * min(reached_s, whole_s)

    copies = scenario.training.replicas * scenario.network.nodes
    for name, (algorithm, settings) in PEERS.items():
        env = Sb3VectorEnv(EdgeVectorEnv(scenario, num_envs=copies, node=None, controls=CONTROLS))
        scaled = VecNormalize(env, norm_obs=False, gamma=DISCOUNT)
        model = algorithm(
            "MlpPolicy", scaled, gamma=DISCOUNT, seed=scenario.seed, device="cpu", **settings
        )
        model.learn(copies)  # compiles, and imports what torch's optimisers need
        deadline = Deadline(scenario, budget_s)
        model.learn(10**12, deadline)
        report(f"{name}: best cost over the best rule's", min(deadline.costs) / rule)
        legs = next((i for i, c in enumerate(deadline.costs) if c <= GOAL * rule), CHECKS)
        slower = legs / CHECKS * budget_s / reached_s
        report(
            f"{name}: CPU time without reaching {GOAL}, over bicc's to it", slower, "x", at_least=10
        )


if __name__ == "__main__":
    main()
