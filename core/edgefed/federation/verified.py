"""`verified`: the default rule, which believes nothing that a node says about itself.

It is FedAvg, weighted by the requests that the broker saw, over the updates that pass two tests.
An update must not be far longer than the others', and its node must not keep pulling against them.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from edgefed.base.storage import Arrays
from edgefed.federation.aggregation import Aggregate, BySamples, RoundStart, as_type, proportional
from edgefed.node.update import Update
from edgefed.scenario.training import Training

# In median lengths. Honest updates of the built-in learners stay under about 1.7.
CLIPPED_AT, DROPPED_AT = 1.5, 3.0
# A node pulls against the others if its agreement with them is nearly the reverse of the usual one,
# and so far below it that chance cannot explain it. Both limits are shares of the usual agreement.
DISTRUSTED_BELOW, TRUSTED_ABOVE, DEVIATIONS = -0.75, 0.5, 4.0
# With fewer updates than these, nothing shows which of them is the odd one.
LEAST_FOR_LENGTHS, LEAST_FOR_DIRECTIONS = 3, 4
PARTS = "layers", "embeddings"


class Verified(BySamples):
    def __init__(self, training: Training, options: Any = None) -> None:
        super().__init__(training, options)
        # By node and part of the model, running means of: the node's agreement with the others,
        # the median node's, and the nodes' median deviation from that.
        self.evidence: dict[tuple[int, str], np.ndarray] = {}
        self.distrusted: set[tuple[int, str]] = set()

    def uncapped_shares(self, updates: Sequence[Update]) -> np.ndarray:
        return proportional([update.samples_seen for update in updates])

    def aggregate(self, start: RoundStart, updates: Sequence[Update]) -> Aggregate:
        nodes, dropped = [update.node for update in updates], {}
        for part, names in parts_of(start.model).items():
            steps = np.array([_step(update.weights, start.model, names) for update in updates])
            lengths = _lengths(steps)
            relative = self._relative_lengths(lengths, updates)
            for place in np.flatnonzero(relative > DROPPED_AT).tolist():
                dropped[nodes[place]] = f"it was {relative[place]:.3g} times as long as the others"
            for place in np.flatnonzero(
                (relative > CLIPPED_AT) & (relative <= DROPPED_AT)
            ).tolist():
                _shorten(updates[place].weights, start.model, names, CLIPPED_AT / relative[place])
            self._compare_directions(part, updates, steps, lengths, set(dropped))
        dropped |= dict.fromkeys(
            filter(self._pulls_against, nodes), "its node pulls against the others"
        )

        shares, kept = np.zeros(len(updates)), [node not in dropped for node in nodes]
        if not any(kept):
            return Aggregate(None, shares, dropped)
        sound = [update for update in updates if update.node not in dropped]
        shares[kept] = self.shares(sound)
        return Aggregate(self.combine(sound, shares[kept]), shares, dropped)

    def _relative_lengths(self, lengths: np.ndarray, updates: Sequence[Update]) -> np.ndarray:
        """Each step's length over the median. A busier node may learn more, up to the cap."""
        # A node that was asked for nothing has learned nothing, and is no measure of the others.
        if np.count_nonzero(lengths) < LEAST_FOR_LENGTHS:
            return np.zeros(len(lengths))
        seen = np.array([update.samples_seen for update in updates])
        busyness = seen / max(np.median(seen[lengths > 0]), 1)
        return (
            lengths
            / np.median(lengths[lengths > 0])
            / busyness.clip(1, self.training.weight_cap_shares)
        )

    def _compare_directions(
        self,
        part: str,
        updates: Sequence[Update],
        steps: np.ndarray,
        lengths: np.ndarray,
        too_long: set[int],
    ) -> None:
        """Note each step's cosine with the sum of the trusted others' directions."""
        nodes = [update.node for update in updates]
        trusted = np.array([not (node in too_long or self._pulls_against(node)) for node in nodes])
        trusted &= lengths > 0
        if np.count_nonzero(lengths) < LEAST_FOR_DIRECTIONS or trusted.sum() < LEAST_FOR_LENGTHS:
            return
        directions = steps / np.where(lengths, lengths, 1)[:, None]
        others = directions[trusted].sum(axis=0) - trusted[:, None] * directions
        cosines = np.einsum("ni,ni->n", directions, others) / _lengths(others).clip(min=1e-12)
        usual = np.median(cosines[trusted])
        deviation = np.median(abs(cosines[trusted] - usual))
        # Once the model has converged, honest steps cancel out: a few busy nodes may pull against
        # many idle ones for ever. So a round counts only as far as the nodes agree in it, and as
        # far as their weighted mean still moves the model.
        shares = self.uncapped_shares(list(compress(updates, trusted)))
        mean_step = np.einsum("n,ni->i", shares, steps[trusted])
        progress = _lengths(mean_step[None])[0] / (shares * lengths[trusted]).sum()
        weight = max(usual, 0) ** 2 * progress
        for place in np.flatnonzero(lengths):
            key = nodes[place], part
            means = self.evidence.setdefault(key, np.zeros(3))
            means += weight * (np.array([cosines[place], usual, deviation]) - means)
            own, expected, spread = means
            if own < DISTRUSTED_BELOW * expected and expected - own > DEVIATIONS * spread:
                self.distrusted.add(key)
            elif own > TRUSTED_ABOVE * expected:
                self.distrusted.discard(key)

    def _pulls_against(self, node: int) -> bool:
        return any((node, part) in self.distrusted for part in PARTS)


def parts_of(model: Arrays) -> dict[str, list[str]]:
    """Embeddings are judged apart. Nodes touch few of the same rows, so they agree far less there,
    and in one vector with the layers either part could hide an attack on the other."""
    parts: dict[str, list[str]] = {}
    for name in model:
        parts.setdefault(PARTS["embedding" in name], []).append(name)
    return parts


def _step(weights: Arrays, model: Arrays, names: list[str]) -> np.ndarray:
    return np.concatenate(
        [(weights[name].astype(np.float64) - model[name]).ravel() for name in names]
    )


def _shorten(weights: Arrays, model: Arrays, names: list[str], factor: float) -> None:
    for name in names:
        step = weights[name].astype(np.float64) - model[name]
        weights[name] = as_type(model[name] + factor * step, model[name].dtype)


def _lengths(steps: np.ndarray) -> np.ndarray:
    # Unlike BLAS, einsum sums in one order whatever the threads, so every runtime gets the same.
    with np.errstate(over="ignore"):
        return np.sqrt(np.einsum("ni,ni->n", steps, steps))
