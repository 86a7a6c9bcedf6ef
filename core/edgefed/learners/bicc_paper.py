"""`bicc-paper`: the agent as the paper describes it, one flat network over the whole catalogue."""

import numpy as np
import torch
from pydantic import Field
from scipy.special import expit
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from edgefed.base.errors import InputError
from edgefed.learners.learner import ActorCriticOptions, Learner
from edgefed.learners.networks import Perceptron, tensor
from edgefed.market.messages import COMPUTED
from edgefed.policies.interface import Action, Result, Site, View

MAX_KINDS = 2_000
_HEAD_UNITS = 64
_LEAST_WEIGHT = 1e-6  # a saturated sigmoid rounds to zero, which is no share at all


class BiccPaperOptions(ActorCriticOptions):
    actor_learning_rate: float = Field(1e-4, ge=0, le=10)  # η; the trunk's too
    critic_learning_rate: float = Field(0.05, ge=0, le=10)  # μ
    final_rate_share: float = Field(1.0, ge=0, le=1)
    discount: float = Field(0.9, ge=0, lt=1)
    trunk_units: int = Field(128, ge=1, le=1024)
    share_noise: float = Field(0.3, gt=0, le=10)  # standard deviation of β's and γ's logits


class BiccPaper(Learner):
    """The actor's outputs are four blocks, one logit a kind in each: α, x, β, γ (Eqs. 16 to 19)."""

    Options = BiccPaperOptions

    def __init__(self, site: Site) -> None:
        if site.catalogue.kinds > MAX_KINDS:
            raise InputError(
                f"bicc-paper has inputs and outputs for every task kind, and takes at most "
                f"{MAX_KINDS:,} kinds, not {site.catalogue.kinds:,}. Use bicc."
            )
        super().__init__(site)
        self.idle_cpu = np.ones(site.replicas)  # Eq. 15, after the latest slot
        self.rollout: list[tuple[np.ndarray, ...]] = []

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        kinds, units = self.site.catalogue.kinds, self.options.trunk_units
        return {
            "trunk": Perceptron([2 * kinds + 2, units, units], rng, output_gain=np.sqrt(2)),
            "actor": Perceptron([units, _HEAD_UNITS, 4 * kinds], rng),
            "critic": Perceptron([units, _HEAD_UNITS, 1], rng),
        }

    def act(self, view: View) -> Action:
        self._state = self._describe(view)
        trunk = np.maximum(self.networks.trunk.predict(self._state), 0)
        logits = self.networks.actor.predict(trunk).reshape(len(trunk), 4, -1)
        drawn = logits[view.replica, :, view.task].T  # [4, row]
        if self.site.training:
            drawn[:2] += self.rng.logistic(size=drawn[:2].shape)
            drawn[2:] += self.rng.normal(0, self.options.share_noise, drawn[2:].shape)
        self._drawn = drawn
        keep, offload = drawn[:2] >= 0  # Eq. 21
        cpu_weight, link_weight = expit(drawn[2:]) + _LEAST_WEIGHT
        # If more is chosen than fits, keep a random subset. Ranking by the outputs would make all
        # nodes keep the same results.
        scores = np.where(keep, self.rng.random(len(keep)), -np.inf)
        return Action(scores, offload, cpu_weight, link_weight)

    def observe(self, view: View, action: Action, result: Result) -> None:
        site, computed = self.site, result.outcome == COMPUTED
        self.idle_cpu = np.bincount(view.replica, computed, site.replicas) == 0
        if not site.training:
            return
        # Outputs that had no effect would only add noise to the gradient.
        drawn, mattered = np.zeros((2, site.replicas, 4, site.catalogue.kinds), np.float32)
        used = np.ones_like(view.miss), view.miss, computed, view.miss & action.offload
        drawn[view.replica, :, view.task] = self._drawn.T
        mattered[view.replica, :, view.task] = np.transpose(used)
        self.rollout.append((self._state, drawn, mattered, result.reward))
        if self.update_is_due(view.slot) and len(self.rollout) > 1:
            self._learn()
            del self.rollout[:-1]  # the last slot waits for the state that follows it

    def _describe(self, view: View) -> np.ndarray:
        """The state [replica, 2 × kinds + 2]: requests, cache, and Eqs. 14 and 15."""
        site, kinds = self.site, self.site.catalogue.kinds
        state = np.zeros((site.replicas, 2 * kinds + 2), np.float32)
        state[view.replica, view.task] = np.log1p(view.requests)
        state[view.replica, kinds + view.task] = view.cached
        held_bits = state[:, kinds:-2] * site.catalogue.result_bits
        state[:, -2] = 1 - held_bits.sum(axis=1) / max(site.cache_bits, 1)
        state[:, -1] = self.idle_cpu
        return state

    def _learn(self) -> None:
        options, networks = self.options, self.networks
        states, *rest = (tensor(np.stack(column)) for column in zip(*self.rollout, strict=True))
        drawn, mattered, reward = (column[:-1] for column in rest)
        trunk = networks.trunk(states.flatten(0, 1)).relu()
        value = networks.critic(trunk).view(len(states), -1)  # [slot, replica]
        advantage = reward + options.discount * value[1:].detach() - value[:-1]  # Eqs. 22, 23
        logits = networks.actor(trunk[: reward.numel()]).view(drawn.shape)
        chosen = (drawn[:, :, :2] >= 0).float()
        surprise = torch.cat(  # −log π, up to a constant
            [
                binary_cross_entropy_with_logits(logits[:, :, :2], chosen, reduction="none"),
                ((logits[:, :, 2:] - drawn[:, :, 2:]) / options.share_noise).square() / 2,
            ],
            dim=2,
        )
        actor_loss = (advantage.detach() * (surprise * mattered).sum((2, 3))).mean()  # Eq. 24
        critic_loss = advantage.square().mean()  # Eq. 25
        (actor_loss + critic_loss).backward()
        self.losses.append(critic_loss.item())
        self.step()
