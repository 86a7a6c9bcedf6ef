import json
from collections import Counter
from typing import get_args

import numpy as np
import pytest

from edgefed import InputError, load_scenario, simulate
from edgefed.access import methods
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.learners.lstm_cache import LstmCache
from edgefed.node.subarea import Subarea
from edgefed.runs.inline import InlineRun, initial_model
from edgefed.scenario.access import DeviceMethod
from edgefed.workloads.building import build_world
from edgefed.workloads.demand import open_demand

SMALL = [
    "network.nodes=2",
    "training.rounds=3",
    "training.slots_per_round=8",
    "evaluation.slots=20",
]


def demands(*assignments):
    world = build_world(load_scenario("three-tier", assignments))
    return world, world.demand(0, "train", 3), open_demand(world, 0, "train", 3)


def by_replica(arrivals):
    return [Counter(part.tolist()) for part in np.split(arrivals.tasks, arrivals.starts[1:-1])]


@pytest.mark.parametrize("method", get_args(DeviceMethod))
def test_a_node_gets_part_of_its_requests_and_no_method_beats_exact(method, monkeypatch):
    if method == "scip":
        pytest.importorskip("pyscipopt")
    monkeypatch.setattr(methods, "MTFNN_STEPS", 300)
    # Thirteen users leave the last group short.
    _, asked, chosen = demands("network.users=13", f"access.method={method}")
    exact, sent = demands("network.users=13")[2], 0
    for slot in range(4):
        arrivals = chosen.draw(slot)
        sent += len(arrivals.tasks)
        for part, whole in zip(by_replica(arrivals), by_replica(asked.draw(slot)), strict=True):
            assert part <= whole
        assert arrivals.device_cost >= exact.draw(slot).device_cost * (1 - 1e-12)
    assert (sent == 0) == (method == "all-local")


def test_both_choices_occur_in_the_preset():
    _, _, chosen = demands()
    assert 0.2 < np.mean([len(chosen.draw(slot).tasks) / 75 for slot in range(20)]) < 0.8


def test_local_cost_is_the_devices_time_and_energy():
    world, asked, chosen = demands("access.method=all-local")
    cycles = world.catalogue.cycles[asked.draw(0).tasks].sum()
    expected = 0.5 * cycles / 5e8 + 0.1 * 1e-28 * 5e8**2 * cycles
    assert chosen.draw(0).device_cost == pytest.approx(expected)


def test_a_node_may_have_no_users():
    scenario = load_scenario(
        "three-tier", [*SMALL, "policy=lstm", "network.users=[0, 7]", "network.cache_bits=0"]
    )
    assert simulate(scenario).summary["device_cost"] > 0


def test_a_resumed_run_ends_with_the_same_model_and_costs(tmp_path):
    def start():
        world = build_world(
            load_scenario("three-tier", [*SMALL, "policy=lstm", "access.method=bla"])
        )
        return InlineRun(world, initial_model(world))

    whole, resumed = start(), start()
    rounds = whole.rounds()
    next(rounds)
    save_snapshot(tmp_path / "checkpoint", whole.state())
    resumed.load_state(load_snapshot(tmp_path / "checkpoint"))
    assert len(list(rounds)) == len(list(resumed.rounds())) == 3
    assert whole.federation.summary() == resumed.federation.summary()
    for name, weight in whole.federation.model.items():
        np.testing.assert_array_equal(weight, resumed.federation.model[name])


def test_the_lstm_policy_learns_each_tasks_true_chance_of_a_request():
    changes = ["network.nodes=2", "policy=lstm", "training.rounds=15", "evaluation.slots=2"]
    world = build_world(load_scenario("paper", changes))
    chance = 1 - (1 - world.demands[0]["preference"]) ** 25

    def error(model):
        subarea = Subarea(world, 0, "evaluate", 4)
        policy = LstmCache(subarea.site)
        policy.load_weights(model)
        for slot in range(150):
            view = subarea.look(slot)
            forecast = policy.forecast(view)
        return np.abs(forecast - chance[view.task]).mean()

    assert error(simulate(world).model) < 0.08
    assert error(initial_model(world)) > 0.16


def test_processes_give_the_inline_result(edgefed, tmp_path):
    changes = [*SMALL, "policy=lstm", "access.method=saq"]
    settings = [f"--set={change}" for change in changes]
    local = json.loads(
        edgefed("run", "three-tier", *settings, "--out", tmp_path / "run", "--json").stdout
    )
    inline = simulate(load_scenario("three-tier", changes)).summary
    assert local["device_cost"] > 0
    for key in ("cost", "device_cost", "model_sha256"):
        assert local[key] == inline[key]


def test_a_table_too_large_for_the_group_is_refused():
    with pytest.raises(InputError, match="group_size can be at most 8"):
        load_scenario("three-tier", ["access.method=SAQ", "access.group_size=9"])
