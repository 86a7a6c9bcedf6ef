"""`bicc`: one small actor and one small critic, applied to each task separately."""

import numpy as np
import torch
from torch import nn

from edgefed.contracts import MICRO
from edgefed.learners.features import FEATURES, Features
from edgefed.learners.learner import ActorCriticOptions, Learner
from edgefed.learners.networks import Perceptron, tensor
from edgefed.policies.split import estimated_split
from edgefed.policy import Action, Result, Site, View


class Bicc(Learner):
    Options = ActorCriticOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.features = Features(site)
        self.batch: list[tuple[np.ndarray, ...]] = []
        self.last: tuple[np.ndarray, ...] = ()

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        return {name: Perceptron([FEATURES, 32, 32, 1], rng) for name in ("actor", "critic")}

    def act(self, view: View) -> Action:
        split = estimated_split(self.site, view)
        self.rows = self.features.of(view, split)
        return Action(self.networks.actor.predict(self.rows)[:, 0], split)

    def observe(self, view: View, action: Action, result: Result) -> None:
        self.features.hear(result.fill.nearby)
        if not self.site.training:
            return
        site = self.site
        if self.last:
            rows, keys = self.last
            price = np.where(
                view.copies, site.share_price[view.task], site.compute_price[view.task]
            )
            saving = np.zeros(site.keys)
            saving[view.key] = (view.requests > 0) * price / MICRO
            density = saving[keys] * 4e6 / site.catalogue.result_bits[keys % site.catalogue.kinds]
            self.batch.append((rows, density))
        self.last = self.rows, view.key
        if self.batch and self.update_is_due(view.slot):
            x, density = (tensor(np.concatenate(each)) for each in zip(*self.batch, strict=True))
            self.batch.clear()
            value, score = self.networks.critic(x)[:, 0], self.networks.actor(x)[:, 0]
            critic_loss = (torch.exp(value) - density * value).mean()
            self.descend(critic_loss, (score - value.detach()).square().mean())
