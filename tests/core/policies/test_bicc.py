"""bicc's parts against answers reached another way, and what it promises as a whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from edgefed.base.model import load_model, model_sha256
from edgefed.base.snapshot import load_snapshot
from edgefed.learners.bicc import families
from edgefed.learners.bicc.agent import Bicc, BiccOptions
from edgefed.learners.bicc.history import ASKERS, LAST_VISIT, History
from edgefed.learners.bicc.holding import RENTS, hold_chances, holding_losses, holding_returns
from edgefed.learners.bicc.inputs import RECORD_COLUMNS, describe, records
from edgefed.learners.bicc.waits import DECISIONS_SLOTS, Waits
from edgefed.learners.networks import tensor
from edgefed.node.node import open_nodes
from edgefed.node.subarea import Subarea
from edgefed.policies.rates import Rates
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import InlineRun, initial_model, simulate
from edgefed.scenario import load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.building import build_world
from edgefed.world import load_world
from edgefed_testbed.launch.results import verdict
from paths import ROOT
from views import nearby, view_of

SMALL_IOT = ["network.nodes=3", "workload.families=150", "training.aggregation=fedavg"]
BRIEF = ["network.nodes=3", "training.rounds=2", "training.replicas=1", "evaluation.slots=20"]


class OwnBicc(Bicc):
    """A user's subclass, which is shown read-only arrays."""


def replay_of(gaps, slots):
    """One episode for each gap, all begun in slot 1 and watched up to the given slot."""
    waits, history = Waits(len(gaps)), History(len(gaps))
    record = np.zeros((len(gaps), RECORD_COLUMNS))
    waits.begin(np.arange(len(gaps)), record, 1)
    for slot in range(2, slots + 1):
        history.table[np.array(gaps) == slot - 1, LAST_VISIT] = slot
        history.table[:, ASKERS] = 1
        waits.end(history, slot)
    return waits


def test_a_return_is_the_mean_of_playing_the_actors_choices():
    rng, gap, discount, rent = np.random.default_rng(0), 6, 0.9, 8
    rollouts = replay_of([gap], 50).sample(1, 50, rng)
    chance = rng.uniform(0.5, 1, (len(rollouts.wait), len(RENTS))).astype(np.float32)
    returns = holding_returns(rollouts, chance, 0 * chance, discount, trace_decay=1.0)

    def play():
        total, chosen_at = 0.0, 0
        for wait in range(gap):
            if wait and wait in DECISIONS_SLOTS:
                chosen_at = wait
                if rng.random() > chance[rollouts.wait == wait, rent]:
                    break
            total += discount**chosen_at * ((wait + 1 == gap) - RENTS[rent])
        return total

    assert returns[0, rent] == pytest.approx(np.mean([play() for _ in range(10_000)]), abs=0.01)


def test_an_unfinished_wait_is_bootstrapped_from_the_critic():
    rollouts = replay_of([100], 3).sample(1, 3, np.random.default_rng(0))
    assert rollouts.complete.tolist() == [True, True, False]
    ones = np.ones((3, len(RENTS)), np.float32)
    returns = holding_returns(rollouts, ones, 7 * ones, discount=0.5, trace_decay=1.0)
    assert returns[0] == pytest.approx(-RENTS - RENTS / 2 + 7 / 4, abs=1e-5)


def test_a_request_counts_only_once_its_steps_empty_waits_would_too():
    # Both were due a decision after 5 and 7 slots. After 6, one has its request.
    rollouts = replay_of([6, 100], 7).sample(50, 7, np.random.default_rng(0))
    assert rollouts.reward.any() and not rollouts.reward[rollouts.complete].any()


def test_the_actor_learns_the_highest_rent_that_a_wait_repays():
    """Half the waits end after 10 slots and the rest never: holding for 10 earns 0.05 a slot."""
    rollouts = replay_of([10, 10**6], 300).sample(200, 300, np.random.default_rng(0))
    step = torch.from_numpy(DECISIONS_SLOTS.searchsorted(rollouts.wait))
    score = torch.full((len(DECISIONS_SLOTS),), -2.0, requires_grad=True)
    value = torch.zeros(len(DECISIONS_SLOTS), len(RENTS), requires_grad=True)
    optimiser = torch.optim.Rprop([score, value], lr=0.05, step_sizes=(1e-3, 0.2))
    for _ in range(100):
        chance = hold_chances(score[step], 0.2)
        returns = holding_returns(
            rollouts, chance.detach().numpy(), value[step].detach().numpy(), 1.0, 0.5
        )
        optimiser.zero_grad()
        sum(holding_losses(chance, value[step], tensor(returns)))[
            rollouts.complete
        ].sum().backward()
        optimiser.step()
    rent = dict(zip(DECISIONS_SLOTS.tolist(), score.exp().tolist(), strict=True))
    assert [rent[0], rent[5], rent[7]] == pytest.approx([0.5 / 10, 0.5 / 5, 0.5 / 3], rel=0.25)
    assert rent[10] < 0.002


def test_a_record_gives_formulas_forecast_for_any_later_slot():
    rates, history, keys = Rates(2), History(2), np.arange(2)
    for slot in range(30):
        view = view_of(slot, keys, requests=slot in (3, 9, 20))
        rates.count_own(keys, view.requests)
        history.visit(view, rates.slot)
        if slot == 20:
            record = records(rates, keys, history.table, None)
        heard = nearby(keys, [2, 2]) if slot == 14 else nearby()
        rates.end_slot(heard)
        history.hear(heard)
    own, others = rates.forecast(keys)
    log_forecast = describe(record, np.array([10, 10]), rates.mix)[1]
    assert np.exp(log_forecast) == pytest.approx(own + others, rel=1e-4)


def test_a_familys_histogram_gives_the_share_of_its_waits_that_end_soon():
    table, history = families.Families(8), History(4)
    for slot in range(1, 20):  # three tasks of four come back once, after 4 slots
        view = view_of(slot, range(4), requests=(slot == 1) | (slot == 5) & (np.arange(4) < 3))
        visited = history.visit(view._replace(family=np.full(4, 8 + 5)), slot)
        table.add(table.cells(history.table[visited]))

    def chances(wait, visits, family=5):
        inputs = np.zeros(families.FEATURES, np.float32)
        (profile,) = table.profiles(np.array([family]), np.array([visits]))
        families.describe_family(inputs, profile, float(wait), np.float32(visits))
        return inputs[6::2] / 2  # within 2, 6, 16 and 48 slots

    assert chances(0, 1) == pytest.approx([0, 0.75, 0.75, 0.75], abs=0.02)
    assert chances(2, 1) == pytest.approx([0.75] * 4, abs=0.02)
    assert not chances(4, 1).any() and not chances(0, 2).any() and not chances(0, 1, 6).any()


@pytest.mark.parametrize("policy", ["bicc", f"{Path(__file__).stem}:OwnBicc"])
def test_untrained_it_acts_as_formula_does(policy, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    settings = [*BRIEF, "training.rounds=0", "evaluation.slots=60"]
    ours, rule = (
        simulate(load_scenario("scarce", [*settings, f"policy={name}"])).summary
        for name in (policy, "formula")
    )
    assert (ours["cost"], ours["trades"]) == (rule["cost"], rule["trades"])


def test_on_iot_it_beats_formula_and_owes_much_of_that_to_families():
    def cost(*settings):
        given = load_scenario("iot", [*SMALL_IOT, "training.rounds=12", *settings])
        return simulate(given).summary["cost"]

    assert cost() < 0.9 * cost("agent.family_rows=0") < 0.9 * cost("policy=formula")


def test_a_narrow_model_is_the_leading_slice_of_a_wide_one():
    def agent(units):
        world = build_world(load_scenario("paper", [f"agent.hidden_units={units}"]))
        return Bicc(Subarea(world, 0, "train", 1).site)

    narrow, wide, rng = agent(4), agent(9), np.random.default_rng(0)
    weights = {name: rng.random(x.shape, np.float32) for name, x in narrow.weights().items()}
    padded = {name: 0 * x for name, x in wide.weights().items()}
    for name, x in weights.items():
        padded[name][tuple(map(slice, x.shape))] = x
    narrow.load_weights(weights)
    wide.load_weights(padded)
    scores = [policy.act(view_of(0, range(40))).scores for policy in (narrow, wide)]
    assert scores[0] == pytest.approx(scores[1], rel=1e-4)


def test_a_model_fits_a_world_with_more_or_fewer_families():
    worlds = [build_world(load_scenario(*given)) for given in [("paper",), ("iot", SMALL_IOT)]]
    models = [initial_model(world) for world in worlds]
    assert [len(model["families.embedding"]) for model in models] == [1, 4096]
    for world, model in zip(worlds, reversed(models), strict=True):
        policy = Bicc(Subarea(world, 0, "evaluate", 1).site)
        policy.load_weights(model)
        assert model_sha256(policy.weights()) == model_sha256(model)
        assert len(policy.act(view_of(0, range(9))).scores) == 9


def test_fedproxs_term_adds_mu_times_the_distance_to_the_gradient():
    world = build_world(load_scenario("paper", BRIEF))
    (node,) = open_nodes(world, schedule_round(world.scenario, 1), [0])
    node.begin(schedule_round(world.scenario, 1), {}, {"proximal-mu": 0.3})
    policy, bias = node.policy, node.policy.networks.actor.bias1
    policy.optimisers = {}
    bias.data += 2
    (5 * bias).sum().backward()
    policy.step()
    assert bias.grad.item() == pytest.approx(5 + 0.3 * 2)


def test_a_forgotten_task_is_treated_as_one_never_seen():
    same = ["tasks.input_bits=[4e7,4e7]", "tasks.cycles_per_bit=[9,9]", "network.cache_bits=0"]
    site = Subarea(build_world(load_scenario("paper", same)), 0, "train", 1).site

    def last_score(first_task, forgets):
        policy = Bicc(site)
        policy.networks.actor.weight1.data += 0.1
        for slot in range(5):
            policy.act(view_of(slot, [first_task]))
            policy.rates.end_slot(nearby())
        if forgets:
            policy.forget(np.array([first_task]))
        return policy.act(view_of(5, [3])).scores

    assert last_score(3, True) == last_score(4, True) != last_score(3, False)


@pytest.mark.parametrize(
    ("settings", "cost_in_0_2_0"),
    [([], 1.17111), (["agent.patience=0.2", "agent.cached_bonus=1"], 1.11462)],
)
def test_a_model_of_0_2_0_costs_what_it_did(settings, cost_in_0_2_0):
    model, _ = load_model(Path(__file__).with_name("bicc_0_2_0.safetensors"))
    given = load_scenario("scarce", ["seed=100", "evaluation.replicas=1", *settings])
    outcome = simulate(given, model)
    assert outcome.summary["cost"] == pytest.approx(cost_in_0_2_0, rel=0.01)
    assert outcome.summary["model_sha256"] == model_sha256(model)
    assert "model_retired" not in outcome.summary


def test_a_run_that_0_2_0_left_half_trained_finishes_as_formula(tmp_path):
    folder = ROOT / "tests/core/format_1"
    longer = ["training.rounds=3", "evaluation.slots=40"]
    world = load_world(
        load_scenario(folder / "scenario.toml", longer), folder / "world.safetensors"
    )
    run = InlineRun(world, initial_model(world))
    state = run.state()
    copy = RunFolder(shutil.copytree(folder, tmp_path / "run"))
    state["federation"] = copy.load_progress()["federation"]
    state["nodes"] = [
        load_snapshot(folder / "checkpoints/node-0/round-1.safetensors") for _ in "01"
    ]
    run = InlineRun(world, state["federation"]["model"])
    run.load_state(state)
    assert not [event for record in run.rounds() for event in record.events]
    formula = simulate(world.scenario.changed({"policy": "formula"})).summary["cost"]
    assert run.federation.summary()["cost"] == formula
    assert "acts as formula" in verdict(
        run.federation.summary() | {"baselines": {}}, world.scenario
    )


def test_the_defaults_of_0_2_0_in_a_version_1_file_become_todays(tmp_path):
    (tmp_path / "old.toml").write_text(
        "version = 1\n[agent]\nactor_learning_rate = 0.03\ncritic_learning_rate = 0.03\n"
        "final_rate_share = 0.03\nupdate_every_slots = 2\ndiscount = 0.8\nbatch_rows = 1024\n"
        "temperature = 2\nhidden_units = 32\nhome_share = 1.6\npatience = 0.55\n"
        "cached_bonus = 0.6\nbad_node = 1\nbad_noise = 0.2\n"
    )
    kept = {"hidden_units": 32, "home_share": 1.6, "patience": 0.55, "cached_bonus": 0.6}
    migrated = BiccOptions(**load_scenario(tmp_path / "old.toml").agent).model_dump()
    assert migrated == pytest.approx(BiccOptions(**kept, bad_node=1).model_dump())
