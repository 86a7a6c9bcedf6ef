"""The paper's two federated DQN baselines. Like `bicc`, each applies one network to every task."""

import copy
from typing import Any

import numpy as np
from pydantic import Field
from torch import nn

from edgefed.learners.features import FEATURES, NEARBY_RATES, Memory
from edgefed.learners.learner import Learner, LearnerOptions
from edgefed.learners.networks import Perceptron, tensor
from edgefed.learners.rewards import Rewards
from edgefed.policies.interface import Action, Result, Site, View
from edgefed.policies.patience import Patience
from edgefed.policies.split import estimated_split

_STORED_EACH_SLOT = 128


class DqnOptions(LearnerOptions):
    hidden_units: int = Field(32, ge=1, le=1024)
    exploration: float = Field(0.1, ge=0, le=1)  # ε; it falls linearly to zero
    replay_rows: int = Field(8192, ge=_STORED_EACH_SLOT, le=10**7)
    batch_rows: int = Field(512, ge=1, le=10**6)


class Replay:
    """The latest transitions, each a row of numbers."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._rows, self.added = capacity, np.empty((0, 0), np.float32), 0

    def add(self, *columns: np.ndarray) -> None:
        rows = np.column_stack(columns)
        if not self.added:
            self._rows = np.zeros((self._capacity, rows.shape[1]), np.float32)
        self._rows[(self.added + np.arange(len(rows))) % self._capacity] = rows
        self.added += len(rows)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._rows[rng.integers(min(self.added, self._capacity), size=count)]

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self._rows, "added": self.added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._rows, self.added = state["rows"], state["added"]


def double_q_targets(
    reward: np.ndarray,  # [batch]
    online: np.ndarray,  # [batch, action]: the next state's values, −inf where not allowed
    target: np.ndarray,  # [batch, action]: the same from the older network
    discount: float,
) -> np.ndarray:
    """One network picks the next action and the other values it."""
    return reward + discount * target[np.arange(len(reward)), online.argmax(axis=1)]


class Dqn(Learner):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.memory, self.replay = Memory(site), Replay(self.options.replay_rows)
        self._rewards = Rewards(site)

    def forget(self, keys: np.ndarray) -> None:
        self.memory.forget(keys)

    def explorers(self, rows: int) -> np.ndarray:
        """The rows that take a random action."""
        chance = self.options.exploration * (1 - self.progress) * self.site.training
        return np.flatnonzero(self.rng.random(rows) < chance)

    def fit(self, states: np.ndarray, mix: np.ndarray, targets: np.ndarray) -> None:
        """Move Q towards the targets. Q is the network's outputs times `mix` [batch, output]."""
        values = (self.networks.critic(tensor(states)) * tensor(mix)).sum(dim=1)
        loss = (values - tensor(targets)).square().mean()
        loss.backward()
        self.losses.append(loss.item())
        self.step()


class FadeOptions(DqnOptions):
    update_every_slots: int = Field(2, ge=1)
    exploration: float = Field(0.02, ge=0, le=1)
    discount: float = Field(0.2, ge=0, lt=1)
    patience: float = Field(0.7, ge=0, lt=1)  # see `Patience`
    sees_neighbours: bool = True  # false leaves it the node's own requests and cache alone


class Fade(Dqn):
    """Double DQN for cache replacement. It offloads as the rules do, by the estimated split.

    The outputs are the value of dropping a task and the advantage of keeping it. The cache takes
    the tasks with the greatest advantage for their size.
    """

    Options = FadeOptions
    _MIX = np.array([[1, 0], [1, 1]], np.float32)  # [action, output]
    _COST_UNIT = 0.05

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._target = copy.deepcopy(self.networks.critic)
        self.patience = Patience(site, self.options.patience)
        self.previous: tuple[np.ndarray, ...] = ()  # keys, states, kept

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        self._inputs = FEATURES if self.options.sees_neighbours else NEARBY_RATES
        units = self.options.hidden_units
        return {"critic": Perceptron([self._inputs, units, units, 2], rng)}

    def begin_round(self, number: int) -> None:
        super().begin_round(number)
        self._target.load_state_dict(self.networks.critic.state_dict())

    def act(self, view: View) -> Action:
        self.memory.see(view)
        self._copies = self.patience.copies(view, self.rng)
        states = self.memory.describe(view.key, view.requests, view.cached, self._copies)
        self._states = states[:, : self._inputs]
        advantage = self.networks.critic.predict(self._states)[:, 1]
        scores = advantage / self.site.catalogue.result_bits[view.task]
        explorers = self.explorers(len(scores))
        scores[explorers] = np.where(self.rng.random(len(explorers)) < 0.5, np.inf, -np.inf)
        return Action(scores, estimated_split(self.site, view))

    def observe(self, view: View, action: Action, result: Result) -> None:
        if self.site.training:
            if self.previous:
                self._remember(view, result)
            rows = self.some_rows(len(view.key), _STORED_EACH_SLOT)
            self.previous = view.key[rows], self._states[rows], result.kept[rows]
            if self.update_is_due(view.slot) and self.replay.added:
                self._learn()
        self.memory.hear(view, result.nearby)
        self.patience.note(view, result.kept, self._copies)

    def forget(self, keys: np.ndarray) -> None:
        super().forget(keys)
        self.patience.forget(keys)
        if self.previous:
            stays = ~np.isin(self.previous[0], keys)
            self.previous = tuple(column[stays] for column in self.previous)

    def _remember(self, view: View, result: Result) -> None:
        keys, states, kept = self.previous
        now = self._rewards.follow(keys, view, result)
        copies = self.memory.copies[keys].astype(np.int64)
        price = np.where(copies, now.share_cost, now.miss_cost.cheaper)
        cost = price * (now.requests > 0) * ~kept / self._COST_UNIT
        following = self.memory.describe(keys, now.requests, now.cached, copies)[:, : self._inputs]
        self.replay.add(states, following, kept, cost, kept | (now.requests > 0))

    def _learn(self) -> None:
        batch = self.replay.sample(self.options.batch_rows, self.rng)
        states, following = np.split(batch[:, :-3], 2, axis=1)
        kept, cost, may_keep = batch[:, -3:].T
        online, target = (
            network.predict(following).cumsum(axis=1)
            for network in (self.networks.critic, self._target)
        )
        online[may_keep == 0, 1] = -np.inf
        targets = double_q_targets(-cost, online, target, self.options.discount)
        self.fit(states, self._MIX[kept.astype(int)], targets)


class EfmfdqnOptions(DqnOptions):
    critic_learning_rate: float = Field(0.1, ge=0, le=10)


class Efmfdqn(Dqn):
    """DQN for offloading and bandwidth, with no cache.

    With no cache, nothing that a node does reaches the next slot, so the target is the reward.
    """

    Options = EfmfdqnOptions
    # Action 0 computes at home. The others offload, with these multiples of the usual link weight.
    _LINK_FACTORS = np.array([1.0, 0.7, 1.0, 1.4])
    _MIX = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0], [1, 0, 0, 1]], np.float32)

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        units = self.options.hidden_units
        return {"critic": Perceptron([FEATURES + 3, units, units, len(self._MIX)], rng)}

    def act(self, view: View) -> Action:
        site = self.site
        self.memory.see(view)
        self._states = self.memory.describe(view.key, view.requests, view.cached, view.copies, 3)
        self._states[:, FEATURES:] = self._loads(view)
        advantages = self.networks.critic.predict(self._states).copy()
        advantages[:, 0] = 0  # the first output is the value of action 0, which the rest add to
        self._choice = advantages.argmax(axis=1)
        explorers = self.explorers(len(view.task))
        self._choice[explorers] = self.rng.integers(len(self._MIX), size=len(explorers))
        weight = self._LINK_FACTORS[self._choice] * np.sqrt(site.catalogue.input_bits[view.task])
        return Action(np.full(len(weight), -np.inf), self._choice > 0, link_weight=weight)

    def observe(self, view: View, action: Action, result: Result) -> None:
        self.memory.hear(view, result.nearby)
        if not self.site.training:
            return
        _, added = self._rewards.miss_costs(view, action, result)
        rows = np.flatnonzero(view.miss)
        rows = rows[self.some_rows(len(rows), _STORED_EACH_SLOT)]
        self.replay.add(self._states[rows], self._choice[rows], -added[rows])
        if self.update_is_due(view.slot) and self.replay.added:
            batch = self.replay.sample(self.options.batch_rows, self.rng)
            self.fit(batch[:, :-2], self._MIX[batch[:, -2].astype(int)], batch[:, -1])

    def _loads(self, view: View) -> np.ndarray:
        """For each task [row, 3], the Σ√seconds of its replica's smaller, larger and all tasks."""
        root_s = np.sqrt(self.site.catalogue.cycles[view.task] / self.site.cpu_hz)
        order = np.lexsort((root_s, view.replica))
        running = np.concatenate([[0], np.cumsum(root_s[order])])
        smaller = np.empty(len(order))
        smaller[order] = running[:-1] - running[view.starts[view.replica]]
        total = np.diff(running[view.starts])[view.replica]
        return np.log1p(np.stack([smaller, total - smaller - root_s, total], axis=1)) - 1
