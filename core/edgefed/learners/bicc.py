"""`bicc`: one small actor and one small critic, applied to each task separately."""

import numpy as np
import torch
from scipy.special import expit, xlogy
from torch import Tensor, nn

from edgefed.learners.features import FEATURES, OWN_SHARE, PRICE, Memory
from edgefed.learners.learner import ActorCriticOptions, Learner
from edgefed.learners.networks import Perceptron, Residual, tensor
from edgefed.learners.rewards import Rewards, holding_rewards
from edgefed.policies.packing import pack
from edgefed.policies.split import estimated_split
from edgefed.policy import Action, Result, Site, View

UNIT = 0.02


class BiccOptions(ActorCriticOptions):
    hidden: int = 32
    discount: float = 0.7
    temperature: float = 1.0
    bonus: float = 0.1
    fair: float = 1.6
    relax: float = 5
    k: float = 6
    soft: float = 0.1
    off: float = 1
    prior: float = 2
    tau: float = 0.05
    batch_rows: int = 1024
    episode: int = 10**9
    pw: float = 0
    mm: float = 1
    now: int = 0
    res: int = 0
    depth: int = 2
    epochs: int = 1


def ascent(logit, advantage, temperature):
    chance = expit(logit)
    return chance * (1 - chance) * (advantage - temperature * logit)


class Bicc(Learner):
    Options = BiccOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.memory = Memory(site)
        self._rewards = Rewards(site)
        self.pending = None

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        h = self.options.hidden
        return {
            name: (Residual if self.options.res else Perceptron)(
                [FEATURES + 2, *[h] * self.options.depth, 2], rng
            )
            for name in ("actor", "critic")
        }

    def pri(self, rows):
        return self.options.pw * (2 * rows[:, 1] + 2 * rows[:, PRICE])

    def act(self, view: View) -> Action:
        site, o = self.site, self.options
        if site.training and view.slot % o.episode == 0:
            self.memory.forget()
        self.memory.see(view)
        rows = self.memory.describe(view.key, view.requests, view.cached, 2)
        split = estimated_split(site, view)
        if view.miss.any():
            home, sent = self._rewards.congestion.added_costs(
                view.replica, view.task, view.miss & ~split, split
            )
            rows[:, -2] = 2 * (home - sent) / (home + sent) * view.miss
            rows[:, -1] = 2 * split - view.miss
        out = self.networks.actor.predict(rows)
        bits = site.catalogue.result_bits[view.task]
        worth = np.exp(out[:, 0] + o.bonus * view.cached + (o.pw and self.pri(rows))) / bits
        keep, margin = pack(view.starts, worth, bits, site.cache_bits)
        logit = o.prior * rows[:, -1] + o.off * out[:, 1]
        if site.training and self.update_is_due(view.slot):
            logit = logit + o.off * self.rng.logistic(size=len(logit))
            self._now = rows, margin[view.replica] * bits
        return Action(np.where(keep, np.inf, worth), logit > 0)

    def observe(self, view: View, action: Action, result: Result) -> None:
        site, o = self.site, self.options
        p = self.pending
        if p:
            copies = self.memory.copies[p["key"]]
        self.memory.hear(view, result.fill.nearby)
        if not site.training:
            return
        if p:
            f = self._rewards.follow(p["key"], view, result)
            if o.now:
                copies = p["copies"]
            saving = holding_rewards(
                f.requests,
                f.miss_cost.cheaper * o.mm,
                f.share_cost,
                copies,
                self.memory.wanted[p["key"]],
                p["phi"],
            )
            p["sum"] += p["g"] * saving
            p["norm"] += p["g"]
            p["g"] *= o.discount
        if not self.update_is_due(view.slot):
            return
        if p and p["norm"]:
            self.learn(p)
            for _ in range(o.epochs - 1):
                self.step()
                self.learn(p)
        self.step()
        self.pending = None
        if not len(view.key):
            return
        rows, rent = self._now
        sent = view.miss & action.offload
        home, added = self._rewards.miss_costs(view, action, result)
        gain = np.maximum(1 - added / home, -2)
        r0 = o.fair * np.exp(-o.relax * self.memory.uncovered_share)
        phi = expit(o.k * (rows[:, OWN_SHARE] - np.log(r0)))
        pick = (
            slice(None)
            if len(rows) <= o.batch_rows
            else np.sort(self.rng.choice(len(rows), o.batch_rows, False))
        )
        key = view.key[pick]
        self.pending = dict(
            key=key,
            rows=rows[pick],
            rent=rent[pick],
            phi=phi[pick],
            sum=np.zeros(len(key)),
            norm=0.0,
            g=1.0,
            sent=sent[pick],
            gain=gain[pick],
            miss=view.miss[pick],
            copies=view.copies[pick].astype(np.uint8),
        )

    def learn(self, p):
        o = self.options
        rows = p["rows"]
        x = tensor(rows)
        y = p["sum"] / p["norm"] / UNIT
        outs = self.networks.critic(x), self.networks.actor(x)
        (q, g), (s, l) = (each.detach().numpy().T for each in outs)
        q = q + self.pri(rows)
        s = s + self.pri(rows)
        mu = np.exp(q)
        w = 1 / (mu + o.soft * np.exp(2 * rows[:, PRICE] - 2.5) / UNIT)
        m = np.where(p["rent"] > 0, np.log(p["rent"] + 1e-30), q)
        gc = np.stack([w * (y - mu), p["sent"] * (p["gain"] - g)], 1)
        ga = np.stack(
            [
                ascent((s - m) / o.temperature, q - m, o.temperature),
                p["miss"] * ascent(o.prior * rows[:, -1] + l, g, o.tau),
            ],
            1,
        )
        torch.autograd.backward(outs, [tensor(gc / -len(x)), tensor(ga / -len(x))])
        self.losses.append(float(np.mean(w * (mu - y + xlogy(y, y / mu)))))
