"""What all the learners share: their weights, their schedule and their gradient step."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import nn

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.base.settings import Settings
from edgefed.base.storage import Arrays
from edgefed.learners.networks import Adam, tensor
from edgefed.policies.interface import Policy, Site


class LearnerOptions(Settings):
    critic_learning_rate: float = Field(0.03, ge=0, le=10)
    final_rate_share: float = Field(0.1, ge=0, le=1)  # rates fall linearly to this share
    update_every_slots: int = Field(4, ge=1)
    bad_node: int | None = Field(None, ge=0)  # this node's every update is spoilt by noise
    bad_noise: float = Field(0.2, ge=0, le=100)  # its standard deviation, on each weight


class ActorCriticOptions(LearnerOptions):
    actor_learning_rate: float = Field(0.03, ge=0, le=10)


class Learner(Policy):
    """A policy with named networks. The one called `critic` learns at the critic's rate."""

    learns = True

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        nodes = site.scenario.network.nodes
        if (self.options.bad_node or 0) >= nodes:
            raise InputError(f"agent.bad_node may name only nodes 0 to {nodes - 1}.")
        # No node in the label: averaging needs all of them to start from the same weights.
        self.networks: Any = nn.ModuleDict(self.build(generator(site.scenario.seed, "weights")))
        self.optimisers = {name: Adam(network) for name, network in self.networks.items()}
        self.progress = 0.0  # the share of the rounds that came before this one
        self.losses: list[float] = []
        self._trained = [each for each in self.networks.parameters() if each.requires_grad]
        self._proximal_mu = 0.0
        self._received: list[tuple[nn.Parameter, torch.Tensor]] = []

    @abstractmethod
    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]: ...

    def update_is_due(self, slot: int) -> bool:
        """Every few slots and in a round's last, so that no experience outlives its weights."""
        slots_per_round = self.site.scenario.training.slots_per_round
        done = slot % slots_per_round + 1
        return done % self.options.update_every_slots == 0 or done == slots_per_round

    def some_rows(self, rows: int, most: int) -> np.ndarray:
        """All the row numbers, or a sample of them, in rising order."""
        if rows <= most:
            return np.arange(rows)
        return np.sort(self.rng.choice(rows, most, replace=False, shuffle=False))

    def step(self, share: float = 1.0) -> None:
        """One Adam step on every network, along the gradients that `backward` left.

        `share` scales the learning rates.
        """
        options = self.options
        for parameter, received in self._received:
            if parameter.grad is not None:
                # The slope of FedProx's term, μ / 2 × the squared distance from the round's model.
                parameter.grad += self._proximal_mu * (parameter.detach() - received)
        share *= 1 - (1 - options.final_rate_share) * self.progress
        by_rate: dict[float, list[Adam]] = {}
        for name, optimiser in self.optimisers.items():
            rate = options.critic_learning_rate if name == "critic" else options.actor_learning_rate
            by_rate.setdefault(rate, []).append(optimiser)
        for rate, (first, *others) in by_rate.items():
            first.step(rate * share, *others)
        if self.site.node == options.bad_node:
            for parameter in self._trained:
                parameter.data += tensor(self.rng.normal(0, options.bad_noise, parameter.shape))

    def begin_round(self, number: int) -> None:
        # Live nodes go on learning after the scenario's last round.
        self.progress = min((number - 1) / max(self.site.scenario.training.rounds, 1), 1.0)
        self.losses.clear()
        self._proximal_mu = float(self.round_config.get("proximal-mu", 0))
        self._received = [(x, x.detach().clone()) for x in self._trained if self._proximal_mu]

    def end_round(self) -> float | None:
        """The critic's mean loss. The actor's is a surrogate whose value means nothing."""
        return float(np.mean(self.losses)) if self.losses else None

    def weights(self) -> Arrays:
        return {name: x.detach().numpy().copy() for name, x in self.networks.named_parameters()}

    def load_weights(self, weights: Arrays) -> None:
        own = dict(self.networks.named_parameters())
        if {n: x.shape for n, x in weights.items()} != {n: x.shape for n, x in own.items()}:
            raise InputError(
                f"The model does not fit the policy '{self.site.scenario.policy}' in this "
                "scenario. Use the policy and the [agent] settings that it was trained with; "
                "bicc-paper also needs the same number of task kinds."
            )
        with torch.no_grad():
            for name, parameter in own.items():
                parameter.numpy()[...] = weights[name]

    def state(self) -> dict[str, Any]:
        optimisers = {name: each.state_dict() for name, each in self.optimisers.items()}
        # Private attributes are constants, or last only from `act` to `observe`.
        public = {name: x for name, x in super().state().items() if not name.startswith("_")}
        return public | {"networks": self.weights(), "optimisers": optimisers}

    def load_state(self, state: dict[str, Any]) -> None:
        state = dict(state)
        self.load_weights(state.pop("networks"))
        for name, saved in state.pop("optimisers").items():
            self.optimisers[name].load_state_dict(saved)
        super().load_state(state)
