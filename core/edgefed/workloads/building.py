"""Drawing a scenario's world from its seed."""

from pathlib import Path

from edgefed.base.plugins import PluginKind, load_class
from edgefed.base.seeds import generator
from edgefed.scenario import Scenario
from edgefed.workloads.checks import calling_workload
from edgefed.workloads.interface import Workload
from edgefed.workloads.streams import stream_world
from edgefed.workloads.zipf import Zipf
from edgefed.world import World

WORKLOADS = {"zipf": "edgefed.workloads.zipf:Zipf", "iot": "edgefed.workloads.iot:Iot"}


def load_workload(scenario: Scenario) -> type[Workload]:
    return load_class(PluginKind.WORKLOAD, scenario.tasks.workload, WORKLOADS, Workload)


def build_world(scenario: Scenario) -> World:
    network, placing = scenario.network, generator(scenario.seed, "positions")
    positions_m = placing.uniform(0, network.side_m, (network.nodes, 2))
    site_names: list[str] = []
    # Imported here, so that only runs with a table load DuckDB.
    if network.sites:
        from edgefed.world.locations import read_sites

        positions_m, site_names = read_sites(Path(network.sites), network.nodes)
    if scenario.trace.path:
        from edgefed.workloads.traces.workload import log_world

        return log_world(scenario, positions_m, site_names)

    kind = load_workload(scenario)
    with calling_workload(kind, scenario.seed, "start"):
        # A copy, since a user's class must not alter the scenario that is run.
        workload = kind(scenario.model_copy(deep=True))
    if type(workload) is Zipf and not scenario.changes_over_time:
        return workload.world(positions_m)
    return stream_world(workload, scenario, positions_m)
