"""What every learner promises: it learns, repeats itself to the bit, and resumes exactly."""

import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.base.model import model_sha256
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.runs.inline import InlineRun, initial_model, simulate
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from paths import ROOT

LEARNERS = ["bicc", "bicc-paper", "central-a2c", "fade", "efmfdqn"]
SMALL = ["network.nodes=3", "tasks.kinds=20", "network.cache_bits=2e6", "network.users=8"]
BRIEF = ["training.rounds=3", "training.slots_per_round=6", "evaluation.slots=20"]


def scenario(policy, *settings):
    return load_scenario("paper", [*SMALL, f"policy={policy}", *settings])


def trained_and_untrained_cost(given):
    untrained = given.changed({"training.rounds": 0})
    return simulate(given).summary["cost"], simulate(untrained).summary["cost"]


@pytest.fixture
def log(tmp_path):
    """Few requests a slot, so that some nodes' slots are empty."""
    rng, path = np.random.default_rng(0), tmp_path / "log.csv"
    objects = rng.zipf(1.5, 60) % 30
    path.write_text("object,size\n" + "".join(f"o{o},{10 ** (o % 6)}\n" for o in objects))
    return [f"trace.path={path}", "trace.slot_requests=3", "training.replicas=1"]


@pytest.mark.parametrize("replay_log", [False, True])
@pytest.mark.parametrize("policy", LEARNERS)
def test_a_new_run_from_each_rounds_checkpoint_changes_nothing(policy, replay_log, log, tmp_path):
    settings = ["policy=" + policy, "network.nodes=3", *BRIEF[:2], *log]
    world = build_world(
        load_scenario("paper", settings) if replay_log else scenario(policy, *BRIEF)
    )
    whole, path = simulate(world), tmp_path / "checkpoint"
    run = InlineRun(world, initial_model(world))
    for _ in range(3):
        next(run.rounds())
        save_snapshot(path, run.state())
        state, run = load_snapshot(path), InlineRun(world, initial_model(world))
        run.load_state(state)
    list(run.rounds())
    assert run.federation.summary() == whole.summary
    assert whole.summary["model_sha256"] != model_sha256(initial_model(world))


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        ("fade", []),
        ("efmfdqn", ["costs.bandwidth_hz=1e7"]),
        ("bicc-paper", ["costs.bandwidth_hz=1e7", "agent.actor_learning_rate=1e-3"]),
    ],
)
def test_training_lowers_the_cost(policy, settings):
    trained, untrained = trained_and_untrained_cost(
        scenario(policy, "training.rounds=15", *settings)
    )
    assert trained < 0.85 * untrained


def test_bicc_learns_not_to_offload_over_a_link_that_the_split_overrates():
    slow = ["costs.bandwidth_hz=2e6", "network.cache_bits=0", "training.rounds=15"]
    given = scenario("bicc", *slow)
    trained, by_the_split = trained_and_untrained_cost(given)
    at_home = simulate(given.changed({"policy": "all-local"})).summary["cost"]
    assert trained < 1.05 * at_home < by_the_split


def test_what_light_load_teaches_of_offloading_holds_under_heavy_load():
    light = load_scenario("crowded", ["training.rounds=12", "evaluation.slots=20"])
    heavy = light.changed({"network.cache_bits": 0})
    by_the_split = simulate(heavy.changed({"policy": "greedy"})).summary["cost"]
    assert simulate(heavy, simulate(light).model).summary["cost"] < 1.05 * by_the_split


def test_a_model_runs_on_a_catalogue_and_network_it_never_saw():
    model = simulate(scenario("bicc", "training.rounds=5", "evaluation.slots=2")).model
    city = load_scenario("city", ["network.nodes=12", "tasks.kinds=150", "evaluation.slots=150"])
    lfu = city.changed({"policy": "lfu"})
    assert simulate(city, model).summary["cost"] < simulate(lfu).summary["cost"]


def test_contribution_weights_turn_away_from_a_bad_node():
    def weight(*settings):
        outcome = simulate(
            scenario(
                "bicc",
                "training.rounds=8",
                "evaluation.slots=2",
                "training.aggregation=contribution",
                *settings,
            )
        )
        return outcome.summary["nodes"][1]["weight"]

    assert weight("agent.bad_node=1") < weight()


@pytest.mark.parametrize(
    ("policy", "setting", "message"),
    [
        ("bicc", "agent.bad_node=3", "nodes 0 to 2"),
        ("bicc", "agent.actor_learning_rat=0.1", "actor_learning_rate"),
        ("bicc-paper", "tasks.kinds=2001", "at most 2,000"),
    ],
)
def test_bad_settings_are_named(policy, setting, message):
    with pytest.raises(InputError, match=message):
        simulate(scenario(policy, setting))


def test_another_policys_model_is_refused():
    model = initial_model(build_world(scenario("fade")))
    with pytest.raises(InputError, match="does not fit"):
        simulate(scenario("bicc"), model)


def test_the_example_beats_its_untrained_self_and_lru_and_repeats_itself(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    given = scenario("learning_policy:NextRequest", "training.rounds=4", "evaluation.slots=60")
    first, second = simulate(given), simulate(given)
    assert first.summary == second.summary
    for other in ({"training.rounds": 0}, {"policy": "lru"}):
        assert first.summary["cost"] < simulate(given.changed(other)).summary["cost"]
