"""Your own workload: news stories, each popular for a while and then forgotten.

cd examples
edgefed compare --policies lru,lfu,greedy --set tasks.workload=own_workload:News
"""

import numpy as np
from pydantic import Field

import edgefed


class News(edgefed.Workload):
    class Options(edgefed.Settings):  # what [workload] may hold
        stories_per_slot: float = Field(2.0, gt=0)
        life_slots: float = Field(20.0, gt=0)

    family_count = 4

    def requests(self, slots: range, rng: np.random.Generator) -> edgefed.Requests:
        network, options = self.scenario.network, self.options
        users = [network.users_of(node) for node in range(network.nodes)]
        slot = np.repeat(slots, sum(users))
        node = np.tile(np.repeat(range(network.nodes), users), len(slots))
        # A story's number says when it appeared, and readers prefer recent ones.
        appeared = slot - rng.exponential(options.life_slots, len(slot))
        story = np.floor(appeared * options.stories_per_slot)
        return edgefed.Requests(slot, node, task=story, family=story % self.family_count)
