"""Drawing a scenario's world from its seed."""

from edgefed.base.plugins import PluginKind, load_class
from edgefed.scenario import Scenario
from edgefed.workloads.interface import Workload
from edgefed.world import World

WORKLOADS = {"zipf": "edgefed.workloads.zipf:Zipf", "iot": "edgefed.workloads.iot:Iot"}
_LOG = "edgefed.workloads.traces.workload:LogReplay"


def load_workload(scenario: Scenario) -> type[Workload]:
    name = _LOG if scenario.trace.path else scenario.tasks.workload
    return load_class(PluginKind.WORKLOAD, name, WORKLOADS, Workload)


def build_world(scenario: Scenario) -> World:
    return load_workload(scenario)(scenario).build()
