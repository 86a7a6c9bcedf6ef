"""A behaviour of your own: a free rider that returns the model it got, and skips some bills.

    cd examples
    edgefed run --set nodes.2.behaviour=own_behaviour:FreeRider \\
        --set nodes.2.behaviour_options.skipped_share=0.5
"""

import numpy as np

import edgefed


class FreeRider(edgefed.Behaviour):
    class Options(edgefed.Settings):
        skipped_share: float = 0.2  # of the slots

    def sign(self, trades: np.ndarray, rejected: np.ndarray) -> np.ndarray:
        if self.rng.random() < self.options.skipped_share:
            return rejected | (trades["buyer"] == self.site.node)
        return rejected

    def report(self, update: edgefed.Update, received: dict[str, np.ndarray]) -> edgefed.Update:
        update.weights = received
        return update
