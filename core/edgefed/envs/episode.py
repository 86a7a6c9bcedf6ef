"""The network stepped from outside: what all three environments share."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edgefed.base.errors import InputError
from edgefed.envs.encoding import DEFAULT_CONTROLS, FEATURES, Encoder, spaces
from edgefed.federation.accounts import with_takings
from edgefed.market.exchange import Exchange
from edgefed.node.measures import total
from edgefed.node.meter import Meter
from edgefed.node.node import open_nodes
from edgefed.node.subarea import Subarea
from edgefed.policies import load_policy
from edgefed.policies.interface import Result
from edgefed.runs.inline import for_policy, trade
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.schedule import Round, schedule_round
from edgefed.workloads.building import build_world
from edgefed.world import World

Source = Scenario | str | Path  # a scenario, a preset's name or a TOML file
Reward = Literal["cost", "paper"]

DEFAULT_SLOTS = 400
MAX_OBSERVED_TASKS = 10_000_000  # agents × replicas × kinds: 320 MB of observations a step


class Episode:
    """One round in which the nodes in `agents` take actions from outside.

    Observations are [replica, agent, kinds × feature], and actions likewise.
    """

    def __init__(
        self, world: World, round_: Round, agents: Sequence[int], controls: Sequence[str]
    ) -> None:
        kinds, replicas = world.catalogue.kinds, round_.replicas
        if len(agents) * replicas * kinds > MAX_OBSERVED_TASKS:
            raise InputError(
                f"Observations hold every task kind, and agents × replicas × kinds is over "
                f"{MAX_OBSERVED_TASKS:,}. Use fewer, or write an edgefed.Policy instead."
            )
        self.slot, self._end_slot = round_.slots.start, round_.slots.stop
        self.subareas = [Subarea(world, node, round_.phase, replicas) for node in agents]
        self._encoders = [Encoder(subarea.site, controls) for subarea in self.subareas]
        self._others = open_nodes(world, round_, sorted({*range(world.nodes)} - {*agents}))
        for other in self._others:
            other.begin(round_, {})
        self.exchange = Exchange(world, replicas)
        self.exchange.begin(round_)
        self._observation_shape = replicas, len(agents), kinds, len(FEATURES)
        self._action_shape = replicas, len(agents), len(controls), kinds

    @property
    def finished(self) -> bool:
        return self.slot >= self._end_slot

    def observe(self) -> np.ndarray:
        observations = np.zeros(self._observation_shape, np.float32)
        self.views = [subarea.look(self.slot) for subarea in self.subareas]
        for agent, (encoder, view) in enumerate(zip(self._encoders, self.views, strict=True)):
            encoder.observe(view, observations[:, agent])
        return observations.reshape(*observations.shape[:2], -1)

    def act(self, actions: object) -> list[Result]:
        """Clear the slot that was last observed. Returns each agent's result."""
        blocks = self._checked(actions)
        orders, turns = {}, []
        for agent, (subarea, view) in enumerate(zip(self.subareas, self.views, strict=True)):
            action = self._encoders[agent].action(view, blocks[:, agent])
            orders[subarea.site.node] = subarea.order(view, action)
            turns.append((subarea, view, action))
        fills = trade(self.exchange, self.slot, self._others, orders)
        self.slot += 1
        return [area.settle(view, action, fills[area.site.node]) for area, view, action in turns]

    def _checked(self, actions: object) -> np.ndarray:
        *_, controls, kinds = self._action_shape
        try:
            given = np.asarray(actions, np.float64)
            blocks = given.reshape(self._action_shape)
            if given.shape[-1] == controls * kinds and np.isfinite(blocks).all():
                return blocks
        except (ValueError, TypeError):
            pass
        raise InputError(f"Each agent's action must be {controls * kinds} finite numbers.")


class Step(NamedTuple):
    observations: np.ndarray  # [replica, agent, kinds × feature]
    rewards: np.ndarray  # [replica, agent]
    costs: np.ndarray  # [replica, agent]
    truncated: bool


class Arena:
    """One world, in which episodes are played one after another."""

    def __init__(
        self,
        scenario: Source,
        node: int | None,  # the one agent, or None for all
        others: str,
        controls: Sequence[str],
        reward: Reward,
        slots: int,
    ) -> None:
        self.world = _open_world(scenario, others)
        if node is not None and node not in range(self.world.nodes):
            raise InputError(f"node is {node!r}, but the nodes are 0 to {self.world.nodes - 1}.")
        if reward not in ("cost", "paper"):
            raise InputError(f"reward is {reward!r}, but it should be 'cost' or 'paper'.")
        if slots < 1:
            raise InputError(f"slots is {slots}, but an episode needs at least one.")
        self.agents = range(self.world.nodes) if node is None else [node]
        self.controls, self._reward, self._slots = controls, reward, slots
        self._episode: Episode | None = None

    def reset(self, seed: int | None, rng: np.random.Generator, replicas: int) -> np.ndarray:
        """With the scenario's own seed, the requests are those that its runs train on."""
        seed = int(rng.integers(2**63) if seed is None else seed)
        changes = {"seed": seed, "training.replicas": replicas}
        # A shallow copy keeps the drawn world and its price tables; only the streams change.
        world = copy.copy(self.world)
        vars(world)["scenario"] = self.world.scenario.changed(changes)
        # Where the requests are a fixed stream, the seed chooses where its loop is entered.
        first = 0 if world.training_window is None else (seed - self.world.scenario.seed) % 2**31
        round_ = Round(1, "train", replicas, range(first, first + self._slots), first, 0)
        self._episode = Episode(world, round_, self.agents, self.controls)
        return self._episode.observe()

    def step(self, actions: object) -> Step:
        if self._episode is None:
            raise InputError("The episode has not begun. Call reset() first.")
        results = self._episode.act(actions)
        costs = np.array([result.replica_cost for result in results]).T
        rewards = -costs if self._reward == "cost" else np.array([r.reward for r in results]).T
        return Step(self._episode.observe(), rewards, costs, self._episode.finished)


def evaluate_agent(
    scenario: Source,
    agent: Callable[[np.ndarray], np.ndarray],
    controls: Sequence[str] = DEFAULT_CONTROLS,
) -> dict[str, float]:
    """The measures of the standard evaluation, with `agent` deciding for every node.

    `agent` maps a batch of observations to a batch of actions. The requests are the ones that
    `simulate` evaluates on, so the costs can be compared with any policy's.
    """
    world = _open_world(scenario, "all-local")
    spaces(world.catalogue.kinds, controls)  # checks the controls
    round_ = schedule_round(world.scenario, 1)
    episode = Episode(world, round_, range(world.nodes), controls)
    meters = [Meter(subarea.site, round_) for subarea in episode.subareas]
    while not episode.finished:
        results = episode.act(agent(episode.observe().reshape(round_.replicas * world.nodes, -1)))
        for node, (meter, subarea) in enumerate(zip(meters, episode.subareas, strict=True)):
            meter.add(episode.views[node], results[node], subarea.device_cost)
    takings = episode.exchange.finish()
    tallies = [
        with_takings(meter.tally(), takings, node, world.scenario)
        for node, meter in enumerate(meters)
    ]
    return total(tally.since(round_.first_measured_span) for tally in tallies).measures()


def refuse_rendering(render_mode: str | None) -> None:
    """RL libraries pass `render_mode=None` to every environment that they make."""
    if render_mode is not None:
        raise InputError(
            f"render_mode is {render_mode!r}, but there is nothing to draw. Give None."
        )


def _open_world(source: Source, others: str) -> World:
    policy = load_policy(others)
    if policy.learns or policy.centralised:
        raise InputError(
            f"'{others}' cannot run the other nodes: choose a policy that neither learns nor "
            "needs the whole network, such as greedy, or control all nodes yourself."
        )
    scenario = source if isinstance(source, Scenario) else load_scenario(source)
    world = for_policy(build_world(scenario), others, train=False)
    world.base_prices, world.topology  # noqa: B018  # computed once here, not in every episode
    return world
