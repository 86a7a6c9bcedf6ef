"""`EdgeVectorEnv` for Stable-Baselines3, whose vector interface differs from Gymnasium's."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from edgefed.envs.gym import EdgeVectorEnv


class Sb3VectorEnv(VecEnv):
    def __init__(self, env: EdgeVectorEnv) -> None:
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> np.ndarray:
        observations, _ = self.env.reset(seed=self._seeds[0])
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, _, truncated, info = self.env.step(self._actions)
        infos = [{"cost": cost} for cost in info["cost"].tolist()]
        if truncated.any():
            # Stable-Baselines3 resets within the last step, and bootstraps from these.
            for each, last in zip(infos, observations, strict=True):
                each.update({"terminal_observation": last, "TimeLimit.truncated": True})
            observations = self.reset()
        return observations, rewards.astype(np.float32), truncated, infos

    def close(self) -> None:
        self.env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.env, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self.env, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
