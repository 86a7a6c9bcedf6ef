"""One slot, from the nodes' orders to their fills. Every runtime trades through this class."""

from collections.abc import Mapping

import numpy as np

from edgefed.market.clearing import Clearing, open_market
from edgefed.market.fills import FillWriter
from edgefed.market.messages import Fill
from edgefed.world import World


class Exchange:
    """The market of one phase."""

    def __init__(self, world: World, replicas: int) -> None:
        self.market, self._nodes = open_market(world, replicas), world.nodes
        self._writer = FillWriter(world.catalogue.kinds)

    def clear(self, slot: int, orders: Mapping[int, np.ndarray]) -> tuple[Clearing, list[Fill]]:
        """Returns a fill for every node. One that gave no order neither buys nor sells."""
        clearing = self.market.clear(slot, [orders.get(node) for node in range(self._nodes)])
        return clearing, self._writer.fills(clearing)
