"""Ways for a node to misbehave, and the class to derive your own from."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from edgefed.base.errors import InputError
from edgefed.base.guard import blame
from edgefed.base.plugins import PluginKind, load_class
from edgefed.base.seeds import generator
from edgefed.base.settings import Settings, suggest, validate
from edgefed.base.snapshot import Checkpointed
from edgefed.base.storage import Arrays
from edgefed.market.book import row_keys
from edgefed.node.hosting import read_only_sites
from edgefed.node.update import Update
from edgefed.policies.interface import Site
from edgefed.scenario.nodes import settings_of

BUILT_IN = {
    "flip": "edgefed.node.behaviours:Flip",
    "scale": "edgefed.node.behaviours:Scale",
    "noise": "edgefed.node.behaviours:Noise",
    "boast": "edgefed.node.behaviours:Boast",
    "no-pay": "edgefed.node.behaviours:NoPay",
    "false-cache": "edgefed.node.behaviours:FalseCache",
    "false-interest": "edgefed.node.behaviours:FalseInterest",
}


class Behaviour(Checkpointed):
    """Changes what a node says. What its users asked for and what it holds stay as they are.

    Each hook gets a copy, which it may change and return. Draw randomness from `self.rng`.
    """

    Options: ClassVar[type[Settings]] = Settings  # its keys of the node's `behaviour_options`
    _not_checkpointed = ("site", "options", "rng")

    def __init__(self, site: Site) -> None:
        self.site = site
        given = settings_of(site.scenario.nodes, site.node).behaviour_options
        own = {key: value for key, value in given.items() if key in self.Options.model_fields}
        self.options: Any = validate(self.Options, own, f"[nodes.{site.node}.behaviour_options]")
        self.rng = generator(site.scenario.seed, "behaviour", site.node)

    def order(self, order: np.ndarray) -> np.ndarray:
        """The table that the broker gets in this slot. Rows may be changed, added or left out."""
        return order

    def sign(self, trades: np.ndarray, rejected: np.ndarray) -> np.ndarray | None:
        """Which of the trades that name the node it rejects, or None to sign nothing."""
        return rejected

    def report(self, update: Update, received: Arrays) -> Update:
        """The update that the cloud gets. `received` is the model that the round began with."""
        return update


class Flip(Behaviour):
    """Reverses what it learned."""

    def report(self, update: Update, received: Arrays) -> Update:
        return _stretched(update, received, -1)


class Scale(Behaviour):
    """Lengthens what it learned."""

    class Options(Settings):
        scale: float = Field(10.0, ge=-1e6, le=1e6)

    def report(self, update: Update, received: Arrays) -> Update:
        return _stretched(update, received, self.options.scale)


class Noise(Behaviour):
    """Adds Gaussian noise to every weight."""

    class Options(Settings):
        sigma: float = Field(0.2, ge=0, le=1e6)

    def report(self, update: Update, received: Arrays) -> Update:
        for name, array in sorted(update.weights.items()):
            noise = self.rng.normal(0, self.options.sigma, array.shape)
            update.weights[name] = (array + noise).astype(array.dtype)
        return update


class Boast(Behaviour):
    """Overstates its contribution and its samples."""

    class Options(Settings):
        boast: float = Field(100.0, ge=0, le=1e6)

    def report(self, update: Update, received: Arrays) -> Update:
        update.contribution = abs(update.contribution) * self.options.boast
        update.samples = round(update.samples * self.options.boast)
        return update


class NoPay(Behaviour):
    """Takes what it buys, and then disowns the purchase."""

    class Options(Settings):
        silent: bool = False  # sign nothing instead, which also voids its sales

    def sign(self, trades: np.ndarray, rejected: np.ndarray) -> np.ndarray | None:
        return None if self.options.silent else rejected | (trades["buyer"] == self.site.node)


class FalseCache(Behaviour):
    """Offers for one more slot each result that it has just dropped."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.dropped = np.empty(0, np.uint8)  # ORDER rows, as bytes for the checkpoint

    def order(self, order: np.ndarray) -> np.ndarray:
        claims = self.dropped.view(order.dtype)
        claims = claims[~np.isin(row_keys(claims), row_keys(order))]
        claims["requests"], claims["cached"], claims["keep"] = 0, True, False
        self.dropped = order[~order["keep"]].view(np.uint8)
        order["keep"] = True
        return np.concatenate([order, claims])


class FalseInterest(Behaviour):
    """Misreports how often it was asked for the results that it holds, which sets its prices."""

    class Options(Settings):
        # Added to its requests for each of them. Below zero, it hides its interest.
        interest: int = Field(3, ge=-(10**6), le=10**6)

    def order(self, order: np.ndarray) -> np.ndarray:
        claimed = order["requests"].astype(np.int64) + self.options.interest * order["cached"]
        order["requests"] = claimed.clip(min=0)
        return order


def _stretched(update: Update, received: Arrays, factor: float) -> Update:
    for name, start in received.items():
        learned = update.weights[name].astype(np.float64) - start
        update.weights[name] = (start + factor * learned).astype(start.dtype)
    return update


def load_behaviour(name: str) -> type[Behaviour]:
    return load_class(PluginKind.BEHAVIOUR, name, BUILT_IN, Behaviour)


def open_behaviours(site: Site) -> list[Behaviour]:
    own = settings_of(site.scenario.nodes, site.node)
    kinds = [load_behaviour(name) for name in own.behaviour]
    known = {key for kind in kinds for key in kind.Options.model_fields}
    for key in sorted(own.behaviour_options.keys() - known):
        raise InputError(
            f"No behaviour of node {site.node} has the option '{key}'.{suggest(key, known)}"
        )
    behaviours = []
    for kind in kinds:
        with blame("behaviour", kind):
            behaviours.append(kind(*read_only_sites([site])))
    return behaviours
