"""Drawing a scenario's world from its seed."""

from pathlib import Path

import numpy as np

from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.world import World
from edgefed.world.catalogue import draw_catalogue


def build_world(scenario: Scenario) -> World:
    network, tasks, seed = scenario.network, scenario.tasks, scenario.seed
    positions_m = generator(seed, "positions").uniform(0, network.side_m, (network.nodes, 2))
    site_names: list[str] = []
    # Imported here, so that only runs with a table load DuckDB.
    if network.sites:
        from edgefed.world.locations import read_sites

        positions_m, site_names = read_sites(Path(network.sites), network.nodes)
    if scenario.trace.path:
        from edgefed.workloads.traces.log import read_log
        from edgefed.workloads.traces.workload import build_workload

        log = read_log(scenario.trace)
        scenario, catalogue, demands = build_workload(log, scenario, site_names)
        names, empty_cache = log.objects.names.tolist(), np.empty(0, np.int64)
        return World(scenario, catalogue, positions_m, empty_cache, demands, names)

    catalogue = draw_catalogue(tasks, generator(seed, "sizes").random((3, tasks.kinds)))

    by_rank = generator(seed, "ranks").permutation(tasks.kinds)
    popularity = np.empty(tasks.kinds)
    popularity[by_rank] = (np.arange(1, tasks.kinds + 1) + tasks.zipf_plateau) ** -tasks.zipf_skew
    interest = generator(seed, "interest").dirichlet(np.ones(network.nodes), tasks.kinds).T
    preference = popularity * interest  # Eq. 1 times δ
    preference /= preference.sum(axis=1, keepdims=True)
    demands = {node: {"preference": preference[node]} for node in range(network.nodes)}
    return World(scenario, catalogue, positions_m, by_rank, demands)
