import json
import subprocess
import sys

import numpy as np
import pytest

import edgefed as library
from paths import ROOT
from running import ENVIRONMENT, SMALL, run_arguments

EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def importable_examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def simulated(changes):
    return library.simulate(library.Scenario().changed(changes)).summary


@pytest.mark.parametrize(
    "own",
    [
        {"policy": "own_policy:FillTheGaps"},
        {"training.aggregation": "own_aggregation:Median"},
        {"training.aggregation": "own_strategy:Cooling", "aggregation.cooling": 0.8},
        {"nodes.1.behaviour": "own_behaviour:FreeRider", "training.aggregation": "fedavg"},
    ],
    ids=["policy", "aggregation", "strategy", "behaviour"],
)
def test_processes_give_the_inline_result(edgefed, tmp_path, own):
    arguments = run_arguments(tmp_path / "run", SMALL | own, "--runtime=local", "--json")
    local = json.loads(edgefed(*arguments, cwd=EXAMPLES, env=ENVIRONMENT).stdout)
    inline = simulated(SMALL | own)
    for key in ("cost", "trades", "void_trades", "model_sha256"):
        assert local[key] == inline[key]
    assert inline["model_sha256"] != simulated(SMALL)["model_sha256"]


def test_filling_the_gaps_beats_lfu():
    costs = [
        simulated({"policy": policy, "evaluation.slots": 100})["cost"]
        for policy in ("own_policy:FillTheGaps", "lfu")
    ]
    assert costs[0] < 0.9 * costs[1]


def test_the_median_ignores_one_wild_update():
    from own_aggregation import Median

    updates = [
        library.Update(node, {"w": np.float32([value])}, 1.0, 1)
        for node, value in enumerate([1, 1e9, 3, 2])
    ]
    rule = Median(library.Scenario().training)
    combined = rule.combine(updates, rule.shares(updates))["w"]
    assert (combined, combined.dtype) == (2.5, np.float32)


def test_stable_baselines3_trains_and_is_evaluated():
    pytest.importorskip("stable_baselines3")
    command = [sys.executable, EXAMPLES / "train_with_sb3.py", "3000"]
    costs = dict(map(str.split, subprocess.check_output(command, text=True).splitlines()))
    assert costs["ppo"] != costs["untrained"]
    assert float(costs["greedy"]) < float(costs["lru"]) < 1


def test_stable_baselines3_sees_where_an_episode_was_cut():
    pytest.importorskip("stable_baselines3")
    from edgefed.envs import EdgeVectorEnv
    from edgefed.envs.sb3 import Sb3VectorEnv

    plain, adapted = (EdgeVectorEnv(num_envs=2, slots=1) for _ in range(2))
    adapted = Sb3VectorEnv(adapted)
    adapted.seed(4)
    assert (adapted.reset() == plain.reset(seed=4)[0]).all()
    actions = plain.action_space.sample()
    first_of_next, _, done, infos = adapted.step(actions)
    assert done.all()
    assert (infos[1]["terminal_observation"] == plain.step(actions)[0][1]).all()
    assert (first_of_next == plain.step(actions)[0]).all()
