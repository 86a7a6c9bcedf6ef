"""The Gymnasium environments. The package's docstring specifies their spaces and rewards."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from edgefed.base.errors import InputError
from edgefed.envs.encoding import DEFAULT_CONTROLS, spaces
from edgefed.envs.episode import DEFAULT_SLOTS, Arena, Reward, Source, refuse_rendering

Info = dict[str, Any]


class EdgeEnv(gymnasium.Env):
    """One node is yours, and the rest follow the policy `others`. `info` holds the slot's cost."""

    def __init__(
        self,
        scenario: Source = "paper",
        *,
        node: int = 0,
        others: str = "greedy",
        controls: Sequence[str] = DEFAULT_CONTROLS,
        reward: Reward = "cost",
        slots: int = DEFAULT_SLOTS,
        render_mode: None = None,
    ) -> None:
        refuse_rendering(render_mode)
        if node is None:
            raise InputError("To control every node, use EdgeParallelEnv or EdgeVectorEnv.")
        self._arena = Arena(scenario, node, others, controls, reward, slots)
        kinds = self._arena.world.catalogue.kinds
        self.observation_space, self.action_space = spaces(kinds, controls)

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        return self._arena.reset(seed, self.np_random, 1)[0, 0], {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        observations, rewards, costs, truncated = self._arena.step(action)
        return observations[0, 0], rewards.item(), False, truncated, {"cost": costs.item()}


class EdgeVectorEnv(VectorEnv):
    """Many of `EdgeEnv`, stepped together as the simulator's replicas.

    With ``node=None`` every node is yours, to train one model for all of them: environment i is
    node ``i % nodes`` of replica ``i // nodes``.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        scenario: Source = "paper",
        *,
        num_envs: int,
        node: int | None = 0,
        others: str = "greedy",
        controls: Sequence[str] = DEFAULT_CONTROLS,
        reward: Reward = "cost",
        slots: int = DEFAULT_SLOTS,
        render_mode: None = None,
    ) -> None:
        refuse_rendering(render_mode)
        self._arena = Arena(scenario, node, others, controls, reward, slots)
        agents = len(self._arena.agents)
        if num_envs < 1 or num_envs % agents:
            raise InputError(f"num_envs is {num_envs}, but must be {agents}, {2 * agents}, ...")
        self.num_envs, self._replicas = num_envs, num_envs // agents
        observation, action = spaces(self._arena.world.catalogue.kinds, controls)
        self.single_observation_space, self.single_action_space = observation, action
        self.observation_space = batch_space(observation, num_envs)
        self.action_space = batch_space(action, num_envs)
        self._truncated = False

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[np.ndarray, Info]:
        if options and "reset_mask" in options and not np.all(options["reset_mask"]):
            raise InputError("The replicas step together, so they can only be reset together.")
        super().reset(seed=seed)
        self._truncated = False
        observations = self._arena.reset(seed, self.np_random, self._replicas)
        return observations.reshape(self.num_envs, -1), {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, Info]:
        count = self.num_envs
        if self._truncated:
            terminated, truncated = np.zeros((2, count), np.bool_)
            return self.reset()[0], np.zeros(count), terminated, truncated, {}
        observations, rewards, costs, self._truncated = self._arena.step(actions)
        return (
            observations.reshape(count, -1),
            rewards.ravel(),
            np.zeros(count, np.bool_),
            np.full(count, self._truncated),
            {"cost": costs.ravel(), "_cost": np.ones(count, np.bool_)},
        )
