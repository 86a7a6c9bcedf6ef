"""The PettingZoo environment. The package's docstring specifies its spaces and rewards."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from pettingzoo import ParallelEnv

from edgefed.base.errors import InputError
from edgefed.envs.encoding import DEFAULT_CONTROLS, spaces
from edgefed.envs.episode import DEFAULT_SLOTS, Arena, Reward, Source, refuse_rendering

ByAgent = dict[str, Any]


class EdgeParallelEnv(ParallelEnv):
    """Every node is an agent, named node_0, node_1 and so on. `infos` hold the slot's costs."""

    metadata = {"name": "edgefed_v0", "render_modes": []}  # noqa: RUF012
    render_mode = None

    def __init__(
        self,
        scenario: Source = "paper",
        *,
        controls: Sequence[str] = DEFAULT_CONTROLS,
        reward: Reward = "cost",
        slots: int = DEFAULT_SLOTS,
        render_mode: None = None,
    ) -> None:
        refuse_rendering(render_mode)
        self._arena = Arena(scenario, None, "all-local", controls, reward, slots)
        self._rng = np.random.default_rng()
        self.possible_agents = [f"node_{node}" for node in self._arena.agents]
        self.agents: list[str] = []
        self.observation_spaces, self.action_spaces = {}, {}
        for agent in self.possible_agents:
            pair = spaces(self._arena.world.catalogue.kinds, controls)
            self.observation_spaces[agent], self.action_spaces[agent] = pair

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        observations = self._arena.reset(seed, self._rng, 1)[0]
        self.agents = list(self.possible_agents)
        return self._named(observations), {agent: {} for agent in self.agents}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("No episode is running. Call reset() first.")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise InputError(f"{missing[0]} has no action. Every agent acts in every slot.")
        step = self._arena.step([actions[agent] for agent in self.agents])
        if step.truncated:
            self.agents = []
        return (
            self._named(step.observations[0]),
            self._named(step.rewards[0].tolist()),
            dict.fromkeys(self.possible_agents, False),
            dict.fromkeys(self.possible_agents, step.truncated),
            self._named([{"cost": cost} for cost in step.costs[0].tolist()]),
        )

    def _named(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))
