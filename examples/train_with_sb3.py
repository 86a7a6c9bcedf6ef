"""Train one Stable-Baselines3 model for every node, and compare it with built-in policies.

pip install 'edgefed[rl]' stable-baselines3
python examples/train_with_sb3.py [STEPS]
"""

import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import edgefed
from edgefed.envs import EdgeVectorEnv, evaluate_agent
from edgefed.envs.sb3 import Sb3VectorEnv

torch.set_num_threads(1)
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
scenario = edgefed.load_scenario("paper")
controls = ["cache"]  # add "offload", "cpu" and "link" to learn those too

env = EdgeVectorEnv(scenario, num_envs=8 * scenario.network.nodes, node=None, controls=controls)
scaled = VecNormalize(Sb3VectorEnv(env), norm_obs=False, gamma=0.8)
model = PPO("MlpPolicy", scaled, n_steps=32, batch_size=448, gamma=0.8, seed=0, device="cpu")


def cost() -> float:
    measures = evaluate_agent(
        scenario, lambda seen: model.predict(seen, deterministic=True)[0], controls
    )
    return measures["cost"]


print(f"untrained {cost():.3f}")
model.learn(steps)
print(f"ppo       {cost():.3f}")
for policy in ("lru", "greedy"):
    outcome = edgefed.simulate(scenario.changed({"policy": policy}))
    print(f"{policy:<9} {outcome.summary['cost']:.3f}")
