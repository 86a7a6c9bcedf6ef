import pytest

from edgefed import RunError, load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed_node.checkpoints import Checkpoints


def test_a_node_never_goes_back_past_an_accepted_round(tmp_path):
    """Even if the ledger would go back with the cloud, and across the node's own restart."""
    world = build_world(load_scenario())
    for number in (1, 4, 4):
        Checkpoints(world, 0, tmp_path).note_start_of(schedule_round(world.scenario, number))
    with pytest.raises(RunError, match="had accepted every round before 4"):
        Checkpoints(world, 0, tmp_path).note_start_of(schedule_round(world.scenario, 3))
