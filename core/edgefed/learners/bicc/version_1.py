"""Evaluating the `bicc` models that release 0.2.0 trained."""

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.storage import Arrays
from edgefed.learners.bicc.offloading import TEMPERATURE, relative_gain
from edgefed.learners.features import FEATURES, Memory
from edgefed.learners.networks import tensor
from edgefed.policies.congestion import added_costs
from edgefed.policies.formula import FormulaOptions
from edgefed.policies.interface import Action, Result, Site, View
from edgefed.policies.packing import pack
from edgefed.policies.split import estimated_split

_ACTOR = ("weight1", "bias1", "weight2", "bias2", "direct")


class Version1:
    """The actor gives each task's log saving, and a correction to the logit of offloading it."""

    def __init__(self, site: Site, options: FormulaOptions, weights: Arrays) -> None:
        units = np.size(weights.get("actor.bias1", ()))
        shapes = [(FEATURES, units), (units,), (units, 2), (2,), (FEATURES, 2)]
        if [np.shape(weights.get(f"actor.{name}", ())) for name in _ACTOR] != shapes:
            raise InputError("The model does not fit the policy 'bicc' of this or any release.")
        self._actor = [tensor(weights[f"actor.{name}"].copy()) for name in _ACTOR]
        self._site, self._memory = site, Memory(site)
        self._held_alone = np.zeros(site.keys, np.bool_)
        defaults = {
            "patience": 0.55,
            "cached_bonus": 0.6 if site.demand.repeats_every_slots else 0.05,
        }
        self._options = defaults | options.model_dump(exclude_unset=True)

    def act(self, view: View, rng: np.random.Generator) -> Action:
        site = self._site
        self._memory.see(view)
        # A sole holder overlooks a new copy next door for a random number of slots.
        self._copies = view.copies.copy()
        contested = np.flatnonzero(self._held_alone[view.key] & (view.copies > 0))
        waits = self._options["patience"] ** np.where(view.requests[contested], 0.4, 2)
        self._copies[contested] *= rng.random(len(contested)) >= waits

        x = tensor(self._memory.describe(view.key, view.requests, view.cached, self._copies))
        weight1, bias1, weight2, bias2, direct = self._actor
        outputs = bias2.addmm(bias1.addmm(x, weight1).relu(), weight2).addmm(x, direct)
        log_saving, correction = outputs.numpy().T
        bits = site.catalogue.result_bits[view.task]
        worth = (
            np.exp(log_saving.clip(-30, 30) + self._options["cached_bonus"] * view.cached) / bits
        )
        keep = pack(view.replica, worth, bits, site.cache_bits)
        sent = estimated_split(site, view)
        gain = relative_gain(*added_costs(site, view.replica, view.task, view.miss & ~sent, sent))
        return Action(np.where(keep, np.inf, worth), gain / TEMPERATURE + correction > 0)

    def observe(self, view: View, result: Result) -> None:
        self._memory.hear(view, result.nearby)
        self._held_alone[view.key] = result.kept & (self._copies == 0)
