"""The paper's workload: a fixed catalogue, and a fixed preference at each node."""

import numpy as np

from edgefed.base.seeds import generator
from edgefed.workloads.interface import Workload
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import draw_catalogue


class Zipf(Workload):
    def build(self) -> World:
        tasks, seed, nodes = self.scenario.tasks, self.scenario.seed, self.scenario.network.nodes
        catalogue = draw_catalogue(tasks, generator(seed, "sizes").random((3, tasks.kinds)))
        by_rank = generator(seed, "ranks").permutation(tasks.kinds)
        popularity = (np.argsort(by_rank) + 1 + tasks.zipf_plateau) ** -tasks.zipf_skew  # Eq. 1
        interest = generator(seed, "interest").dirichlet(np.ones(nodes), tasks.kinds).T  # δ
        preference = popularity * interest
        preference /= preference.sum(axis=1, keepdims=True)
        demands = {node: {"preference": preference[node]} for node in range(nodes)}
        traits = DemandTraits(drifts=tasks.drift_every_slots is not None)
        families = np.zeros(tasks.kinds, np.int64)
        return World(
            self.scenario, catalogue, self.positions_m, by_rank, demands, families, 1, traits
        )
