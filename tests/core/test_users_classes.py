"""A user's class cannot change the simulation, and what it returns is checked."""

import random

import numpy as np
import pytest

import edgefed
from edgefed.contracts import PaperContract
from running import SMALL


def run(**changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return edgefed.simulate(edgefed.load_scenario().changed(SMALL | changes))


def own(cls):
    return f"{__name__}:{cls.__name__}"


def vandalise(*things):
    """Zero every array within reach, past its read-only flag, as torch would."""
    for thing in things:
        if isinstance(thing, np.ndarray):
            thing.setflags(write=True)
            thing[...] = 0
        elif isinstance(thing, tuple):
            vandalise(*thing)


class Vandal(edgefed.Policy):
    @classmethod
    def team(cls, sites, world):
        vandalise(world.catalogue, world.base_prices, *world.demands[sites[0].node].values())
        return super().team(sites, world)

    def act(self, view):
        self.action = edgefed.Action(view.requests.copy(), view.miss.copy(), view.task + 1.0)
        vandalise(view, self.site.catalogue, self.site.share_price)
        self.site.scenario.market.refusing.append(0)
        return self.action

    def observe(self, view, action, result):
        vandalise(result, self.action)


class Tidy(edgefed.Policy):
    def act(self, view):
        return edgefed.Action(view.requests, view.miss, view.task + 1.0)


class VandalContract(PaperContract):
    def share_price(self, bits, q):
        prices = super().share_price(bits, q)
        vandalise(bits, q)
        return prices


def test_nothing_that_a_class_is_handed_changes_the_simulation():
    tidy = run(policy=own(Tidy)).summary
    vandals = run(policy=own(Vandal), market__contract=own(VandalContract)).summary
    assert tidy["nodes"] == vandals["nodes"]
    assert tidy["cost"] > 0


class Dear(PaperContract):
    def compute_price(self, cycles, q):
        return np.full(len(q), 2**62)


class Fractional(PaperContract):
    def share_price(self, bits, q):
        return bits / 3


class NanShares(edgefed.Aggregation):
    def shares(self, updates):
        return np.full(len(updates), np.nan)


class LosesAKey(NanShares):
    def aggregate(self, start, updates):
        return edgefed.Aggregate({}, np.full(len(updates), 1 / len(updates)))


class ChoosesAStranger(NanShares):
    def assign(self, start, nodes):
        return {99: edgefed.Assignment(start.model)}


class ListsItsWeights(Tidy):
    learns = True

    def weights(self):
        return {"w": [1.0]}


class OrdersTwice(edgefed.Behaviour):
    def order(self, order):
        return np.concatenate([order, order])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": "slips:WritesView"}, r"WritesView failed in slips.py, line \d+ \(`keep \|="),
        ({"policy": "slips:WritesCatalogue"}, r"`cycles //= 2`.*work on a \.copy"),
        ({"policy": "slips:Exits"}, r"Exits failed in slips.py.*it called sys\.exit"),
        ({"policy": "slips:Diverges"}, "No update was usable.*not all finite"),
        ({"policy": "slips:Diverges", "training.aggregation": "none"}, "No update was usable"),
        ({"policy": own(ListsItsWeights)}, "gave list for 'w'"),
        ({"training.aggregation": "slips:RawCounts"}, "RawCounts.*sum to one"),
        ({"training.aggregation": own(NanShares)}, r"NanShares gave the shares \[nan"),
        ({"training.aggregation": own(LosesAKey)}, "LosesAKey.*names and shapes"),
        ({"training.aggregation": own(ChoosesAStranger)}, "ChoosesAStranger.*among its nodes"),
        ({"market.contract": "slips:Negative"}, "contract Negative gave a share_price of -"),
        ({"market.contract": own(Dear)}, "contract Dear gave a compute_price of 4,611"),
        ({"market.contract": own(Fractional)}, "Fractional must give one int64 price"),
        ({"nodes.1.behaviour": own(OrdersTwice)}, "OrdersTwice's order must return one row"),
    ],
)
def test_a_slip_fails_in_the_name_of_its_class(changes, message):
    with pytest.raises((edgefed.InputError, edgefed.RunError), match=message):
        run(**changes)


class Large(Tidy):
    learns = True

    def weights(self):
        return {"z": np.array([2**62 + 1, 7]), "a": np.array([True, False])}

    def load_weights(self, weights):
        assert list(weights) == ["z", "a"]


def test_integers_survive_averaging_and_keys_keep_their_order():
    assert run(policy="slips:Counters").model["counts"].tolist() == list(range(1, 9))
    model = run(policy=own(Large)).model
    assert (model["z"].tolist(), model["a"].tolist()) == ([2**62 + 1, 7], [True, False])


class Gambler(edgefed.Policy):
    def act(self, view):
        return edgefed.Action(np.random.random(len(view.task)) ** random.random())


def test_global_generators_follow_the_seed_and_are_left_as_found():
    np.random.seed(5)
    first, after = run(policy=own(Gambler)).summary["cost"], np.random.random()
    assert after == np.random.RandomState(5).random()
    assert run(policy=own(Gambler)).summary["cost"] == first
