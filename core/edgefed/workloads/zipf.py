"""The paper's workload: a fixed catalogue, and a fixed preference at each node."""

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.scenario.limits import MAX_REQUESTS
from edgefed.scenario.schedule import Phase
from edgefed.workloads.interface import Requests, Workload
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import draw_catalogue
from edgefed.world.demand import PreferenceDemand


class Zipf(Workload):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        tasks, seed, nodes = scenario.tasks, scenario.seed, scenario.network.nodes
        self.catalogue = draw_catalogue(tasks, generator(seed, "sizes").random((3, tasks.kinds)))
        self.first_cache = by_rank = generator(seed, "ranks").permutation(tasks.kinds)
        popularity = (np.argsort(by_rank) + 1 + tasks.zipf_plateau) ** -tasks.zipf_skew  # Eq. 1
        interest = generator(seed, "interest").dirichlet(np.ones(nodes), tasks.kinds).T  # δ
        self.preference = popularity * interest
        self.preference /= self.preference.sum(axis=1, keepdims=True)

    def world(self, positions_m: np.ndarray) -> World:
        """A world that keeps only the preferences, and draws each slot when it is needed."""
        return World(
            self.scenario,
            self.catalogue,
            positions_m,
            self.first_cache,
            {node: {"preference": own} for node, own in enumerate(self.preference)},
            np.zeros(self.catalogue.kinds, np.int64),
            1,
            DemandTraits(drifts=self.scenario.tasks.drift_every_slots is not None),
        )

    def requests(self, slots: range, rng: np.random.Generator) -> Requests:
        """The first replica's requests in full, for a change over time to work on."""
        network = self.scenario.network
        users = [network.users_of(node) for node in range(network.nodes)]
        if len(slots) * sum(users) > MAX_REQUESTS:
            raise InputError(
                f"A change over time needs every request listed, and these are over "
                f"{MAX_REQUESTS:,}. Lower training.replicas, training.rounds or network.users."
            )
        phase: Phase = "train" if slots.start < 0 else "evaluate"
        demands = [
            PreferenceDemand(own, self.scenario, node, phase, 1)
            for node, own in enumerate(self.preference)
        ]
        task = np.concatenate([each.draw(i).tasks for i in range(len(slots)) for each in demands])
        return Requests(
            slot=np.repeat(slots, sum(users)),
            node=np.tile(np.repeat(range(network.nodes), users), len(slots)),
            task=task,
            user=np.tile(np.arange(sum(users)), len(slots)),
            **{name: sizes[task] for name, sizes in self.catalogue._asdict().items()},
        )
