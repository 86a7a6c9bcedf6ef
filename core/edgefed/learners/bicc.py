"""`bicc`: one small actor and one small critic, applied to each task separately.

A node makes two choices about a task: whether to hold it, and whether to offload a miss of it. The
critic predicts what each choice gains. The actor follows the gradient of its expected advantage
over both outcomes of each choice, so none of the gradient's noise comes from drawing an action.
"""

import numpy as np
from pydantic import Field
from scipy.special import expit, xlogy
from torch import nn

from edgefed.learners.features import FEATURES, OWN_SHARE, UNCOVERED, Memory
from edgefed.learners.learner import ActorCriticOptions, Learner
from edgefed.learners.networks import Residual, tensor
from edgefed.learners.rewards import Rewards, holding_rewards
from edgefed.policies.congestion import added_costs
from edgefed.policies.interface import Action, Result, Site, View
from edgefed.policies.packing import pack
from edgefed.policies.patience import Patience
from edgefed.policies.split import estimated_split

_OFFLOAD_TEMPERATURE = 0.05
_SAVING_UNIT = 0.02  # the saving per slot that an output of zero stands for
_RARE_CHANCE = 0.1  # for rarer tasks, the critic's errors count as absolute, not relative


class BiccOptions(ActorCriticOptions):
    final_rate_share: float = Field(0.03, ge=0, le=1)
    update_every_slots: int = Field(2, ge=1)
    hidden_units: int = Field(32, ge=1, le=1024)
    batch_rows: int = Field(1024, ge=1, le=10**6)
    discount: float = Field(0.8, ge=0, le=1)
    temperature: float = Field(2.0, gt=0, le=100)  # of holding, in units of log saving
    # Added to the log saving of what is held. Default: 0.05, or 0.6 on a trace, whose bursts pass
    # quickly and whose results, once dropped, are slow to come back.
    cached_bonus: float | None = Field(None, ge=0, le=10)
    patience: float = Field(0.55, ge=0, lt=1)  # see `Patience`
    home_share: float = Field(1.6, gt=0, le=1e6)  # see `home_credit`


def soft_gradient(logit: np.ndarray, advantage: np.ndarray, temperature: float) -> np.ndarray:
    """The slope in the logit of π × advantage + temperature × entropy, where π = σ(logit)."""
    chance = expit(logit)
    slope: np.ndarray = chance * (1 - chance) * (advantage - temperature * logit)
    return slope


def saving_loss(
    log_saving: np.ndarray, saved: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weighted Poisson deviance and its slope. It is least where the prediction is the mean,
    though most rewards are zero."""
    predicted = np.exp(log_saving)
    deviance = predicted - saved + xlogy(saved, saved) - saved * log_saving
    return weight * deviance, weight * (predicted - saved)


def home_credit(states: np.ndarray, home_share: float) -> np.ndarray:
    """How far a sole holder is credited with the misses that it spares, from 0 to 1.

    Full credit would keep each task with whoever took it first. So credit goes to a node asked for
    it `home_share` times as often as its average neighbour. The bar drops as more demand goes
    uncovered, since then no better home has room.
    """
    log_bar = np.log(home_share) - 2.5 * states[:, UNCOVERED]
    credit: np.ndarray = expit(6 * (states[:, OWN_SHARE] - log_bar))
    return credit


class Bicc(Learner):
    Options = BiccOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.memory, self._rewards = Memory(site), Rewards(site)
        self.patience = Patience(site, self.options.patience)
        self._cached_bonus = self.options.cached_bonus
        if self._cached_bonus is None:
            self._cached_bonus = 0.6 if site.demand.repeats_every_slots else 0.05
        # Rows of the slot of the last update, gathering their rewards until the next.
        self.batch: dict[str, np.ndarray] = {}
        self.batch_slots = 0

    def build(self, rng: np.random.Generator) -> dict[str, nn.Module]:
        widths = [FEATURES, self.options.hidden_units, 2]
        return {"actor": Residual(widths, rng), "critic": Residual(widths, rng)}

    def act(self, view: View) -> Action:
        site = self.site
        self.memory.see(view)
        self._copies = self.patience.copies(view, self.rng)
        self._states = self.memory.describe(view.key, view.requests, view.cached, self._copies)
        log_saving, correction = self.networks.actor.predict(self._states).T
        bits = site.catalogue.result_bits[view.task]
        worth = np.exp(_bounded(log_saving) + self._cached_bonus * view.cached) / bits
        keep, self._margin = pack(view.starts, worth, bits, site.cache_bits)
        scores = np.where(keep, np.inf, worth)  # the rest may still fill a gap
        self._prior_logit = self._estimated_gain(view) / _OFFLOAD_TEMPERATURE
        logit = self._prior_logit + correction
        if site.training and self.update_is_due(view.slot):
            logit += self.rng.logistic(size=len(logit))  # only a try shows what offloading gains
        if self._episode_ends(view.slot):
            scores[:] = -np.inf
        return Action(scores, logit > 0)

    def observe(self, view: View, action: Action, result: Result) -> None:
        self.memory.hear(view, result.nearby)
        self.patience.note(view, result.kept, self._copies)
        if not self.site.training:
            return
        if self.batch:
            self._add_rewards(view, result)
        if self.update_is_due(view.slot):
            if self.batch:
                self._find_gradients()
            self.step()
            self.batch = self._new_batch(view, action, result) if len(view.key) else {}
            self.batch_slots = 0
        if self._episode_ends(view.slot):
            self.memory.forget()

    def _estimated_gain(self, view: View) -> np.ndarray:
        """Of offloading each miss, if the others follow the estimated split. It carries the node's
        load, which the networks do not see, so their correction holds under any load."""
        sent = estimated_split(self.site, view)
        return _relative_gain(
            *added_costs(self.site, view.replica, view.task, view.miss & ~sent, sent)
        )

    def _episode_ends(self, slot: int) -> bool:
        """Training loops over a trace, and a node that remembered the last loop would learn that
        everything comes back. So once a loop, each node in its turn starts afresh."""
        scenario, period = self.site.scenario, self.site.demand.repeats_every_slots
        if not (self.site.training and period):
            return False
        return (slot + 1 + self.site.node * period // scenario.network.nodes) % period == 0

    def _new_batch(self, view: View, action: Action, result: Result) -> dict[str, np.ndarray]:
        bits = self.site.catalogue.result_bits[view.task]
        estimate, added = self._rewards.miss_costs(view, action, result)
        columns = {
            "key": view.key,
            "states": self._states,
            "copies": self._copies,
            "rent": self._margin[view.replica] * bits,  # what its room would save on other tasks
            "miss": view.miss,
            "sent": view.miss & action.offload,
            "prior_logit": self._prior_logit,
            "estimated_gain": _relative_gain(*estimate),
            "offload_gain": _relative_gain(estimate.at_home, added),
        }
        rows = self.some_rows(len(bits), self.options.batch_rows)
        batch = {name: column[rows] for name, column in columns.items()}
        credit = home_credit(batch["states"], self.options.home_share)
        return batch | {"credit": credit, "saved": np.zeros(len(rows))}

    def _add_rewards(self, view: View, result: Result) -> None:
        batch = self.batch
        now = self._rewards.follow(batch["key"], view, result)
        wanted = self.memory.wanted[batch["key"]]
        saved = holding_rewards(
            now.requests, now.miss_cost.cheaper, now.share_cost, batch["copies"], wanted,
            batch["credit"],
        )  # fmt: skip
        batch["saved"] += self.options.discount**self.batch_slots * saved
        self.batch_slots += 1

    def _find_gradients(self) -> None:
        batch, options = self.batch, self.options
        states = tensor(batch["states"])
        outputs = self.networks.critic(states), self.networks.actor(states)
        (log_saving, gain), (score, correction) = (x.detach().numpy().T for x in outputs)
        log_saving, gain = _bounded(log_saving), gain + batch["estimated_gain"]

        slots = (options.discount ** np.arange(self.batch_slots)).sum()
        price = self._rewards.base_cost(batch["key"], batch["copies"]) / _SAVING_UNIT
        weight = 1 / (np.exp(log_saving) + _RARE_CHANCE * price)
        loss, saving_slope = saving_loss(log_saving, batch["saved"] / slots / _SAVING_UNIT, weight)
        gain_error = batch["sent"] * (gain - batch["offload_gain"])
        self.losses.append(float(np.mean(loss + gain_error**2 / 2)))

        # Holding is a choice against the rent. Where all fits, the actor just tracks the critic.
        log_rent = np.log(batch["rent"], where=batch["rent"] > 0, out=log_saving.astype(float))
        logit = (score - log_rent) / options.temperature
        holding = soft_gradient(logit, log_saving - log_rent, options.temperature)
        logit = batch["prior_logit"] + correction
        offloading = batch["miss"] * soft_gradient(logit, gain, _OFFLOAD_TEMPERATURE)

        slopes = np.stack([saving_slope, gain_error], 1), -np.stack([holding, offloading], 1)
        # Given gradients in place of a scalar, `backward` would import sympy in every process.
        parts = [x * tensor(slope / len(states)) for x, slope in zip(outputs, slopes, strict=True)]
        (parts[0] + parts[1]).sum().backward()


def _bounded(log_saving: np.ndarray) -> np.ndarray:
    """A spoilt network's outputs must not overflow when they are exponentiated."""
    bounded: np.ndarray = log_saving.clip(-30, 30)
    return bounded


def _relative_gain(at_home: np.ndarray, sent: np.ndarray) -> np.ndarray:
    """From −1 to 1, so that one ruinous transfer cannot swamp a batch."""
    gain: np.ndarray = (at_home - sent) / (at_home + sent + 1e-12)
    return gain
