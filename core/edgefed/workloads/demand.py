"""The requests that reach a node."""

from edgefed.scenario.schedule import Phase
from edgefed.workloads.devices import DeviceDemand
from edgefed.world import World
from edgefed.world.demand import Demand


def open_demand(world: World, node: int, phase: Phase, replicas: int) -> Demand:
    """What the node's users ask for, less what their own devices serve."""
    demand = world.demand(node, phase, replicas)
    return DeviceDemand(demand, world, node, phase) if world.scenario.access else demand
