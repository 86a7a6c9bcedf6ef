"""Running one policy: how it is built, what it is shown, and how it is seeded."""

import copy
import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.guard import blame, is_built_in, read_only
from edgefed.base.seeds import generator, seed_libraries
from edgefed.base.storage import Arrays
from edgefed.node.checks import checked_action, checked_weights
from edgefed.policies.interface import Action, Policy, Result, Site, View
from edgefed.world import World

T = TypeVar("T")


class PolicyHost:
    """A round is `begin`, then `act` and `observe` in each slot, then, in training, `end_round`."""

    def __init__(self, policy: Policy, site: Site) -> None:
        self.policy, self._site = policy, site
        self._trusted, self._blame = is_built_in(type(policy)), blame("policy", type(policy))
        self._labels: tuple[str | int, ...] = ("policy", site.node)
        self._names = list(self.weights()) if policy.learns else []

    def begin(
        self, number: int, first_slot: int, weights: Arrays, config: Mapping[str, Any] | None = None
    ) -> None:
        """Start a round from these weights, or from the policy's own if there are none."""
        site, policy = self._site, self.policy
        # A stream for each round, so that checkpoints need no generator state.
        self._labels = "policy", site.node, "train" if site.training else "evaluate", first_slot
        policy.rng = generator(site.scenario.seed, *self._labels)
        policy.round_config = copy.deepcopy(dict(config or {}))
        if weights and policy.learns:
            self.load_weights(weights)
        if site.training:
            self._call(policy.begin_round, number)

    def act(self, view: View) -> Action:
        """The policy's action, checked and with a plain array for each column that it gave."""
        self._view = view if self._trusted else read_only(view)
        self._action = self._call(self.policy.act, self._view, step=view.slot)
        return checked_action(self._action, len(view.task))

    def observe(self, result: Result) -> None:
        if type(self.policy).observe is not Policy.observe:
            shown = result if self._trusted else read_only(result)
            self._call(
                self.policy.observe, self._view, self._action, shown, step=-1 - self._view.slot
            )

    def end_round(self) -> float | None:
        """The round's mean loss, if the policy gives a finite one."""
        with self._blame:
            loss = self._call(self.policy.end_round, step="end")
            return None if loss is None or not math.isfinite(loss) else float(loss)

    def weights(self) -> Arrays:
        return checked_weights(self._call(self.policy.weights), "The policy's weights()")

    def load_weights(self, weights: Arrays) -> None:
        """The policy gets copies of its own, in the order in which its `weights` lists them."""
        if weights.keys() == set(self._names):
            weights = {name: weights[name] for name in self._names}
        self._call(self.policy.load_weights, {name: x.copy() for name, x in weights.items()})

    def forget(self, keys: np.ndarray) -> None:
        """Make sure that the policy remembers nothing of these keys."""
        kind = type(self.policy)
        # An inherited `forget` knows nothing of the memory that a user's subclass adds.
        if "forget" in vars(kind) or (self._trusted and kind.forget is not Policy.forget):
            return self._call(self.policy.forget, read_only(keys))
        old, weights = self.policy, self.weights()
        self.policy = open_alone(kind, old.site)
        self.policy.rng, self.policy.round_config = old.rng, old.round_config
        return self.load_weights(weights) if weights else None

    def state(self) -> dict[str, Any]:
        return self._call(self.policy.state)

    def load_state(self, state: dict[str, Any]) -> None:
        self._call(self.policy.load_state, state)

    def _call(self, method: Callable[..., T], *arguments: object, step: str | int = "") -> T:
        if not self._trusted:
            seed_libraries(self._site.scenario.seed, *self._labels, step)
        with self._blame:
            return method(*arguments)


def open_hosts(kind: type[Policy], sites: Sequence[Site], world: World) -> list[PolicyHost]:
    """A host for each site. A user's class is given copies of the sites and of the world."""
    if is_built_in(kind):
        return [PolicyHost(*pair) for pair in zip(kind.team(sites, world), sites, strict=True)]

    shown = read_only_sites(sites)
    if kind.centralised:
        policies = _build(kind, sites[0], lambda: kind.team(shown, copy.deepcopy(world)))
    else:  # one at a time, as in a node's own process, where the world has no other's demand
        policies = [open_alone(kind, site, world) for site in shown]
    if len(policies) != len(sites):
        raise InputError(
            f"The policy's team() must return one policy for each of {len(sites)} sites."
        )
    return [PolicyHost(*pair) for pair in zip(policies, sites, strict=True)]


def read_only_sites(sites: Sequence[Site]) -> list[Site]:
    names = "catalogue", "share_price", "compute_price"
    shared = {name: read_only(getattr(sites[0], name)) for name in names}
    return [replace(site, scenario=site.scenario.model_copy(deep=True), **shared) for site in sites]


def open_alone(kind: type[Policy], site: Site, world: World | None = None) -> Policy:
    """One policy. Only a class that overrides `team` is shown the world."""
    if world is None or inspect.getattr_static(kind, "team") is vars(Policy)["team"]:
        return _build(kind, site, lambda: kind(site))
    own = replace(world, demands={site.node: world.demands[site.node]})
    return _build(kind, site, lambda: kind.team([site], copy.deepcopy(own))[0])


def _build(kind: type[Policy], site: Site, build: Callable[[], T]) -> T:
    """No node is in the seed, because averaging needs all to start from the same weights."""
    if is_built_in(kind):
        return build()
    had_torch = "torch" in sys.modules
    seed_libraries(site.scenario.seed, "new policy")
    with blame("policy", kind):
        built = build()
    # A class that imports torch only as it is built has drawn its weights before any seeding.
    return _build(kind, site, build) if "torch" in sys.modules and not had_torch else built
