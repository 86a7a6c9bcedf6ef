"""A policy of your own: cache what is popular here and that no neighbour sells.

cd examples
edgefed run --policy own_policy:FillTheGaps
edgefed compare --policies lfu,own_policy:FillTheGaps --sweep agent.gap_bonus=1,3,10
"""

import numpy as np

import edgefed


class FillTheGaps(edgefed.Policy):
    class Options(edgefed.Settings):
        gap_bonus: float = 10.0  # set with agent.gap_bonus

    def __init__(self, site: edgefed.Site) -> None:
        super().__init__(site)
        self.requests = np.zeros(site.keys)  # for each replica and task

    def act(self, view: edgefed.View) -> edgefed.Action:
        self.requests[view.key] += view.requests
        bonus = np.where(view.copies == 0, self.options.gap_bonus, 1.0)
        # The noise keeps two nodes from dropping the same task in the same slot.
        noise = self.rng.uniform(0.9, 1.1, len(view.key))
        scores = self.requests[view.key] * bonus * noise
        return edgefed.Action(scores, offload=edgefed.estimated_split(self.site, view))
