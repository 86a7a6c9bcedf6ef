"""The daily cycle, the flash crowd and moving users."""

from collections import Counter

import numpy as np
import pytest

from edgefed import InputError, load_scenario
from edgefed.workloads.building import build_world

ALL_THREE = "daily={}", "flash={}", "mobility={}"


def world_of(preset, *assignments):
    return build_world(load_scenario(preset, ["training.rounds=0", *assignments]))


def evaluated(world):
    """[node][slot]: the tasks requested."""
    demands = [world.demand(node, "evaluate", 1) for node in range(world.nodes)]
    slots = range(world.scenario.evaluation.slots)
    return [[demand.draw(slot).tasks.tolist() for slot in slots] for demand in demands]


def counts(world):
    return np.array([[len(tasks) for tasks in node] for node in evaluated(world)])


def test_a_day_runs_from_the_peak_to_the_trough():
    by_slot = counts(world_of("paper", "network.users=400", "daily.period_slots=100")).mean(axis=0)
    assert by_slot[::100] == pytest.approx(400)
    assert by_slot[50::100].mean() == pytest.approx(80, rel=0.06)
    assert by_slot[25::50].mean() == pytest.approx(240, rel=0.03)


def test_staggered_nodes_peak_in_turn():
    settings = "network.nodes=4", "network.users=400", "daily={period_slots=8, stagger_share=1}"
    assert counts(world_of("paper", *settings))[:, :8].argmax(axis=1).tolist() == [0, 2, 4, 6]


@pytest.mark.parametrize("preset", ["paper", "iot"])
def test_a_crowd_adds_new_tasks_and_changes_nothing_else(preset):
    calm = world_of(preset)
    busy = world_of(preset, "flash={start_slot=250, slots=10, tasks=5, requests=8, nodes=[1, 4]}")
    kinds, added = calm.catalogue.kinds, Counter()
    assert busy.catalogue.kinds == kinds + 5 and busy.family_count == calm.family_count
    np.testing.assert_equal(np.stack(busy.catalogue)[:, :kinds], np.stack(calm.catalogue))
    np.testing.assert_equal(busy.first_cache_order, calm.first_cache_order)
    for node, slots in enumerate(zip(evaluated(calm), evaluated(busy), strict=True)):
        for slot, (before, after) in enumerate(zip(*slots, strict=True)):
            assert [task for task in after if task < kinds] == before
            added[node, slot] = len(after) - len(before)
    assert +added == {(node, slot): 8 for node in (1, 4) for slot in range(250, 260)}


def test_users_visit_the_nearest_node_for_whole_stays():
    settings = "network.users=[1, 0, 0, 0, 0, 0, 0]", "evaluation.slots=4000"
    world = world_of("paper", *settings, "mobility={stay_slots=5, away_share=0.25, reach=1}")
    by_node = counts(world)
    assert (by_node.sum(axis=0) == 1).all()
    where = by_node.argmax(axis=0)
    distances = np.hypot(*(world.positions_m[1:] - world.positions_m[0]).T)
    assert set(where) == {0, distances.argmin() + 1}
    assert (where != 0).mean() == pytest.approx(0.25, abs=0.05)
    assert not (np.diff(np.flatnonzero(np.diff(where))) % 5).any()


@pytest.mark.parametrize(
    ("preset", "changes"), [("iot", ()), ("iot", ALL_THREE), ("drift", ALL_THREE)]
)
def test_the_evaluation_does_not_depend_on_the_length_of_training(preset, changes):
    short, long = (
        world_of(preset, *changes, "network.cache_share=0.01", f"training.rounds={rounds}")
        for rounds in (0, 45)
    )
    assert evaluated(short) == evaluated(long)
    np.testing.assert_equal(short.cache_bits, long.cache_bits)
    requested = sorted({task for node in evaluated(short) for slot in node for task in slot})
    for column in ("families", "catalogue"):
        first, second = (np.array(getattr(each, column))[..., requested] for each in (short, long))
        np.testing.assert_equal(first, second)


def test_a_stored_scenario_gives_the_same_world(tmp_path):
    world = world_of("paper", *ALL_THREE, "network.cache_share=0.1")
    (tmp_path / "stored.toml").write_text(world.scenario.to_toml())
    again = build_world(load_scenario(tmp_path / "stored.toml"))
    assert again.scenario == world.scenario and evaluated(again) == evaluated(world)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["flash.start_slot=400"], "last slot is 399"),
        (["flash.nodes=[7]"], "nodes 0 to 6"),
        (["flash.slot=3"], "Did you mean 'flash.slots'"),
        (["daily={}", "trace.path=log.csv"], "daily has no effect"),
        (["daily={}", "evaluation.replicas=2"], "one stream"),
        (["mobility={}", "network.nodes=1"], "no other node"),
    ],
)
def test_a_mistake_is_named(assignments, message):
    with pytest.raises(InputError, match=message):
        load_scenario("paper", assignments)
