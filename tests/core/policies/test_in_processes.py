"""Every built-in policy that can be decentralised gives the same result as separate processes."""

import json

import pytest

from edgefed.policies import BUILT_IN, load_policy
from edgefed.runs.inline import simulate
from edgefed.scenario import load_scenario
from running import SMALL, run_arguments


@pytest.mark.parametrize("policy", [name for name in BUILT_IN if not load_policy(name).centralised])
def test_processes_agree_with_inline(edgefed, tmp_path, policy):
    settings = SMALL | {"policy": policy, "training.rounds": 2}
    local = json.loads(edgefed(*run_arguments(tmp_path, settings, "--json")).stdout)
    inline = simulate(load_scenario().changed(settings)).summary
    for key in ("model_sha256", "cost", "trades"):
        assert local[key] == inline[key]
