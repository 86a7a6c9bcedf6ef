"""The `bicc` policy: how its parts meet in a slot and in a gradient step."""

from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from edgefed.base.storage import Arrays
from edgefed.learners.bicc import inputs, offloading
from edgefed.learners.bicc.families import Families
from edgefed.learners.bicc.history import HOME_FAMILY, LAST_VISIT, VISITS, History
from edgefed.learners.bicc.holding import RENTS, hold_chances, holding_losses, holding_returns
from edgefed.learners.bicc.retirement import is_retired, is_version_1, retired
from edgefed.learners.bicc.version_1 import Version1
from edgefed.learners.bicc.waits import Waits
from edgefed.learners.learner import ActorCriticOptions, Learner
from edgefed.learners.networks import Perceptron, tensor
from edgefed.learners.rewards import Rewards
from edgefed.policies.formula import Formula, FormulaOptions
from edgefed.policies.interface import Action, Result, Site, View
from edgefed.policies.rates import NEARBY

_EPISODES_EACH_SLOT = 16  # the most that enter the replay, so that it spans many slots
_LARGEST_CORRECTION = 20  # a spoilt network's output must not overflow when it is exponentiated
_WARM_UP_STEPS = 20  # Adam's first steps are full-sized however little data they follow


class BiccOptions(ActorCriticOptions, FormulaOptions):
    actor_learning_rate: float = Field(0.008, ge=0, le=10)  # the trunk's too
    critic_learning_rate: float = Field(0.008, ge=0, le=10)
    final_rate_share: float = Field(0.03, ge=0, le=1)
    hidden_units: int = Field(48, ge=1, le=1024)
    batch_rows: int = Field(160, ge=1, le=10**6)  # episodes in a step
    replay_rows: int = Field(4096, ge=_EPISODES_EACH_SLOT, le=10**7)
    discount: float = Field(0.995, ge=0, le=1)
    trace_decay: float = Field(0.9, ge=0, le=1)  # λ
    temperature: float = Field(0.35, gt=0, le=100)  # of holding, in units of log rent
    critic_weight: float = Field(10.0, ge=0, le=10**6)  # of its loss, beside the actor's
    steady_damping: float = Field(0.5, ge=0, le=1)  # see `Bicc.correction`
    family_rows: int = Field(4096, ge=0, le=10**6)  # 0 or 1 leaves it blind to families


class Bicc(Learner, Formula):
    Options = BiccOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.history = History(site.keys)
        self.waits = Waits(self.options.replay_rows if site.training else 0)
        # This round's additions to the families' histograms. Made at once, they would show each
        # task its own unfinished wait as one that never ended.
        self.counted: list[np.ndarray] = []
        self.steps = 0
        self._loops = site.demand.repeats_every_slots if site.training else None
        self._tried: offloading.Misses | None = None
        # Set only by a model of release 0.2.0.
        self._old_model: Arrays = {}
        self._version_1: Version1 | None = None

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        units = self.options.hidden_units
        # Rows that nothing fills would only be sent, averaged and stored in every round.
        rows = self.options.family_rows if self.site.families > 1 else 1
        return {
            "families": Families(max(rows, 1)),
            "trunk": Perceptron([inputs.FEATURES, units, units], rng, output_gain=np.sqrt(2)),
            # Outputs start at zero, so that the untrained agent acts as `formula` does.
            "actor": Perceptron([units, 1], rng, output_gain=0),
            "critic": Perceptron([units, len(RENTS)], rng, output_gain=0),
            "offloading": Perceptron([offloading.FEATURES, 2], rng, output_gain=0),
        }

    def act(self, view: View) -> Action:
        if self._version_1:
            return self._version_1.act(view, self.rng)
        action, self._tried = super().act(view), None
        assert action.offload is not None
        if self.site.neighbours and view.miss.any():
            nearby_rate = self.rates.forecast(view.key[view.miss])[NEARBY]
            misses = offloading.describe(self.site, view, action.offload, nearby_rate)
            gain = misses.estimated_gain + self.networks.offloading.predict(misses.inputs)[:, 0]
            if self.site.training and self.update_is_due(view.slot):
                # Only a try shows what offloading gains.
                gain += self.rng.logistic(0, offloading.TEMPERATURE, len(gain))
                self._tried = misses
            action.offload[misses.rows] = gain > 0
        return action

    def correction(self, view: View, alone: np.ndarray) -> np.ndarray:
        slot = self.rates.slot
        visited = self.history.visit(view, slot)
        # A duplicate is left to `formula`: the holder's hits are hidden, and little is at stake.
        # Nothing is known of a result in the first cache until it is requested.
        rows = (alone & (self.rates.heard_at[view.key] > 0)).nonzero()[0]
        keys = view.key[rows]
        history = self.history.table.take(keys, axis=0)
        profiles = self._profiles(view.task[rows], view.family[rows], history[:, VISITS])
        records = inputs.records(self.rates, keys, history, profiles)
        wait = slot - history[:, LAST_VISIT]
        if self.site.training:
            self.waits.end(self.history, slot)
            begun = self.rng.permutation((wait == 0).nonzero()[0])[:_EPISODES_EACH_SLOT]
            self.waits.begin(keys[begun], records[begun], slot)
            self._count_families(visited)
        correction = np.zeros(len(view.key))
        with torch.inference_mode():
            hidden = self._hidden(inputs.describe(records, wait, self.rates.mix)[0])
            correction[rows] = self.networks.actor.forward(hidden).numpy()[:, 0]
        # The episodes assume that room which comes free is put to good use at once. Where demand is
        # steady, good results are slow to arrive, so following every swing would waste room.
        correction *= 1 - self.options.steady_damping * self.rates.mix[-1]
        return correction.clip(-_LARGEST_CORRECTION, _LARGEST_CORRECTION)

    def observe(self, view: View, action: Action, result: Result) -> None:
        if self._version_1:
            self._version_1.observe(view, result)
            return
        if self.waits.added and self.update_is_due(view.slot) and not self._old_model:
            loss = self._holding_loss()
            if self._tried:
                loss = loss + self._offloading_loss(self._tried, view, action, result)
            loss.backward()
            self.steps += 1
            self.step(min(self.steps / _WARM_UP_STEPS, 1))
        super().observe(view, action, result)
        self.history.hear(result.nearby)
        # Training may loop over a log, and a node that remembered the last loop would learn that
        # everything comes back. So once a loop, each node in its turn starts afresh.
        turn = self.site.node * (self._loops or 0) // self.site.scenario.network.nodes
        if self._loops and (view.slot + 1 + turn) % self._loops == 0:
            self.forget(np.arange(self.site.keys))
            self.rates.restart()

    def forget(self, keys: np.ndarray) -> None:
        super().forget(keys)
        self.history.forget(keys)
        self.waits.stop_watching(keys, self.rates.slot - 1)

    def end_round(self) -> float | None:
        self.add_counts()
        return super().end_round()

    def add_counts(self) -> None:
        while self.counted:
            self.networks.families.add(self.counted.pop())

    def weights(self) -> Arrays:
        return {name: x.copy() for name, x in self._old_model.items()} or super().weights()

    def load_weights(self, weights: Arrays) -> None:
        if not is_version_1(weights):
            self.networks.families.fit(weights.get("families.embedding"))
            super().load_weights(weights)
        elif self.site.training or is_retired(weights):
            self._old_model = retired(weights)
        else:
            self._old_model, self._version_1 = weights, Version1(self.site, self.options, weights)

    def load_state(self, state: dict[str, Any]) -> None:
        if "history" in state:
            super().load_state(state)
        else:  # written by release 0.2.0
            self.load_weights(state["networks"])

    @property
    def _sees_families(self) -> bool:
        return self.site.families > 1 and self.networks.families.rows > 1

    def _profiles(
        self, task: np.ndarray, family: np.ndarray, visits: np.ndarray
    ) -> np.ndarray | None:
        if not self._sees_families:
            return None
        profiles: np.ndarray = self.networks.families.profiles(family, visits)
        # When training loops, a task's own future would be in its family's histograms. So then
        # only the even tasks are counted, and only the odd ones are shown the counts.
        return profiles * (task % 2)[:, None] if self._loops else profiles

    def _count_families(self, visited: np.ndarray) -> None:
        if self._sees_families:
            if self._loops:
                visited = visited[visited % self.site.catalogue.kinds % 2 == 0]
            history = self.history.table.take(visited, axis=0)
            self.counted.append(self.networks.families.cells(history[history[:, HOME_FAMILY] > 0]))

    def _hidden(self, features: np.ndarray) -> Tensor:
        hidden: Tensor = self.networks.trunk.forward(tensor(features)).relu_()
        return hidden

    def _holding_loss(self) -> Tensor:
        options = self.options
        rollouts = self.waits.sample(options.batch_rows, self.rates.slot, self.rng)
        features, log_forecast = inputs.describe(rollouts.record, rollouts.wait, self.rates.mix)
        hidden = self._hidden(features)
        correction, value = self.networks.actor(hidden)[:, 0], self.networks.critic(hidden)
        chance = hold_chances(tensor(log_forecast) + correction, options.temperature)
        returns = holding_returns(
            rollouts,
            chance.detach().numpy(),
            value.detach().numpy(),
            options.discount,
            options.trace_decay,
        )
        actor, critic = holding_losses(chance, value, tensor(returns))
        weight = tensor(rollouts.complete / options.batch_rows)
        self.losses.append(float((critic.detach() * weight).sum()))
        return ((actor + options.critic_weight * critic) * weight).sum()

    def _offloading_loss(
        self, misses: offloading.Misses, view: View, action: Action, result: Result
    ) -> Tensor:
        assert action.offload is not None
        estimate, added = Rewards(self.site).miss_costs(view, action, result)
        gain = offloading.relative_gain(estimate.at_home, added)[misses.rows]
        outputs = self.networks.offloading(tensor(misses.inputs))
        actor, critic = offloading.offloading_losses(
            outputs, misses, action.offload[misses.rows], gain
        )
        return actor + critic
