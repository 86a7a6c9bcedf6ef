"""Which folder and runtime a run gets, and what is refused before it starts."""

import pytest

from edgefed.errors import InputError
from edgefed.world import build_world
from edgefed_testbed.launch.prepare import claim_folder
from edgefed_testbed.launch.request import new_request, resume_request


def test_runs_that_start_together_get_a_folder_each():
    assert len({new_request(None, [], None, None).out for _ in range(5)}) == 5


def test_a_folder_that_another_run_filled_meanwhile_is_left_alone(tmp_path):
    first, second = (new_request(None, [f"seed={seed}"], tmp_path, None) for seed in (1, 2))
    with claim_folder(first, build_world(first.scenario)):
        pass
    with (
        pytest.raises(InputError, match="already in use"),
        claim_folder(second, build_world(second.scenario)),
    ):
        pass
    assert resume_request(None, [], tmp_path, None).scenario.seed == 1
