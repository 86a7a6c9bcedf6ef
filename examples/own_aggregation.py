"""An aggregation rule of your own: the median of each weight, which one bad node cannot move far.

    cd examples
    edgefed run --set training.aggregation=own_aggregation:Median
    edgefed compare iot --policies bicc --set 'nodes.2.behaviour=["flip", "scale"]' \\
        --sweep training.aggregation=fedavg,own_aggregation:Median
"""

from collections.abc import Sequence

import numpy as np

import edgefed


class Median(edgefed.Aggregation):
    def shares(self, updates: Sequence[edgefed.Update]) -> np.ndarray:
        """For a weighted mean, this method is all that a rule needs."""
        return np.full(len(updates), 1 / len(updates))

    def combine(
        self, updates: Sequence[edgefed.Update], shares: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {
            name: np.median([update.weights[name] for update in updates], axis=0)
            for name in updates[0].weights
        }
