"""A node with behaviours: keeping what it reports apart from what is true."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.guard import blame, read_only
from edgefed.base.seeds import generator, seed_libraries
from edgefed.base.storage import Arrays
from edgefed.market.book import find_rows, is_valid_order, row_keys
from edgefed.market.messages import COMPUTED, HIT, IDLE, JOINED, ORDER, OUTCOME, SHARED, Fill
from edgefed.market.vote import NOT_OFFERED, NOT_ORDERED, Objections
from edgefed.node.behaviours import Behaviour
from edgefed.node.checks import checked_weights
from edgefed.node.update import Update
from edgefed.policies.interface import Site
from edgefed.scenario.schedule import Round


class Conduct:
    """Applies a node's behaviours in turn, and checks what each returns."""

    def __init__(self, behaviours: Sequence[Behaviour], site: Site) -> None:
        self._behaviours, self._site = behaviours, site

    def begin(self, round_: Round, received: Arrays) -> None:
        self._received, self._calls = received, 0
        self._labels = "behaviour", self._site.node, round_.phase, round_.slots.start
        for place, behaviour in enumerate(self._behaviours):
            behaviour.rng = generator(self._site.scenario.seed, *self._labels, place)

    def order(self, true_order: np.ndarray) -> np.ndarray:
        order, site = true_order, self._site
        for behaviour in self._behaviours:
            order = self._call(behaviour, "order", order.copy())
            if not (isinstance(order, np.ndarray) and order.dtype == ORDER and order.ndim == 1):
                raise _wrong(behaviour, "order", "a table like the one that it was given")
            order = order[row_keys(order).argsort()]
            if not is_valid_order(order, site.replicas, site.catalogue.kinds):
                raise _wrong(
                    behaviour,
                    "order",
                    "one row at most for each replica and task that exists, each cached or "
                    "requested, and each with a positive link_weight",
                )
        self._true_order, self._order = true_order, order
        return order

    def true_fill(self, fill: Fill) -> Fill:
        """The fill for the true order. The node computes whatever it lacks and did not buy."""
        true_order = self._true_order
        rows = find_rows(self._order, true_order)
        outcomes = np.append(fill.outcomes, np.zeros(1, OUTCOME))[rows]
        not_bought = true_order["cached"] | (outcomes["outcome"] < SHARED)
        outcomes[not_bought] = 0
        held = np.where(true_order["requests"], HIT, IDLE)
        outcomes["outcome"][not_bought] = np.where(true_order["cached"], held, COMPUTED)[not_bought]
        return fill._replace(outcomes=outcomes)

    def vote(self, honest: Objections, true_fill: Fill) -> Objections | None:
        """`honest` is what the node would object, going by the order that it reported."""
        trades, rejected = true_fill.trades, honest.causes > 0
        for behaviour in self._behaviours:
            verdict = self._call(behaviour, "sign", read_only(trades), rejected.copy())
            if verdict is None:
                return None
            if np.shape(verdict) != trades.shape:
                raise _wrong(behaviour, "sign", "None, or true or false for each trade")
            rejected = np.asarray(verdict, np.bool_)
        causes = rejected * np.where(honest.causes, honest.causes, NOT_ORDERED)
        # No signature can deliver a result that the seller does not have.
        causes[self._cannot_deliver(true_fill)] = NOT_OFFERED
        return Objections(causes.astype(np.uint8), honest.quotes)

    def report(self, update: Update) -> Update:
        """Only the weights and the claims are taken from the behaviours. The tally stays true."""
        for behaviour in self._behaviours:
            shown = Update(update.node, update.weights, update.contribution, update.samples)
            told = self._call(behaviour, "report", shown, read_only(self._received))
            if not (
                isinstance(told, Update)
                and isinstance(told.contribution, Real)
                and isinstance(told.samples, Integral)
                and 0 <= int(told.samples) <= 2**53
            ):
                raise _wrong(behaviour, "report", "the Update, with whole samples from 0 to 2**53")
            weights = checked_weights(told.weights, f"The behaviour {type(behaviour).__name__}")
            update = replace(update, weights=weights, contribution=float(told.contribution))
            update.samples = int(told.samples)
        return update

    def state(self) -> list[dict[str, Any]]:
        return [behaviour.state() for behaviour in self._behaviours]

    def load_state(self, states: list[dict[str, Any]]) -> None:
        for behaviour, state in zip(self._behaviours, states, strict=True):
            behaviour.load_state(state)

    def _cannot_deliver(self, true_fill: Fill) -> np.ndarray:
        trades = true_fill.trades
        rows = find_rows(self._true_order, trades)
        # Each gets one more entry, for the trades that have NO_ROW.
        holds = np.append(self._true_order["cached"], False)[rows]
        computes = np.append(true_fill.outcomes["outcome"] == COMPUTED, False)[rows]
        lacks = ((trades["kind"] == SHARED) & ~holds) | ((trades["kind"] == JOINED) & ~computes)
        return lacks & (trades["seller"] == self._site.node)

    def _call(self, behaviour: Behaviour, hook: str, *arguments: object) -> Any:
        self._calls += 1
        seed_libraries(self._site.scenario.seed, *self._labels, self._calls)
        with blame("behaviour", type(behaviour)):
            return getattr(behaviour, hook)(*arguments)


def _wrong(behaviour: Behaviour, hook: str, wanted: str) -> InputError:
    return InputError(f"The behaviour {type(behaviour).__name__}'s {hook} must return {wanted}.")
