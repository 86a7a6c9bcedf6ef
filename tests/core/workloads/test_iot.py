"""The iot world, read back from its requests alone."""

from collections import defaultdict

import numpy as np
import pytest

from edgefed import InputError, load_scenario
from edgefed.workloads.building import build_world
from edgefed.world import load_world, save_world


def iot(*assignments):
    return build_world(load_scenario("iot", assignments))


def only(pattern, *assignments):
    chances = [
        f"workload.{each}_chance={int(each == pattern)}" for each in ("burst", "timer", "echo")
    ]
    return iot(*chances, *assignments)


def histories(world):
    """The requests, as (slot, node), of each task that is born late enough to be seen whole."""
    seen = defaultdict(list)
    for node, demand in world.demands.items():
        for slot, task in zip(demand["slots"].tolist(), demand["tasks"].tolist(), strict=True):
            seen[task].append((slot, node))
    return {task: sorted(each) for task, each in seen.items() if 300 <= min(each)[0] < 700}


def waits(world):
    return [[slot - each[0][0] for slot, _ in each[1:]] for each in histories(world).values()]


def test_each_node_has_three_new_tasks_a_slot():
    born = histories(only("none"))
    assert all(len(requests) == 1 for requests in born.values())
    counts = np.zeros((400, 7))
    for [(slot, node)] in born.values():
        counts[slot - 300, node] += 1
    assert counts.mean() == pytest.approx(3, rel=0.04)
    assert counts.var() == pytest.approx(3, rel=0.1)  # as for a Poisson


def test_a_timer_ticks_with_its_familys_period_and_mostly_at_home():
    world = only("timer", "workload.period_slots=[2, 12]")
    rhythms, at_home = defaultdict(set), []
    for task, ((born, home), *later) in histories(world).items():
        period = later[0][0] - born
        assert [slot - born for slot, _ in later] == [period * (i + 1) for i in range(len(later))]
        rhythms[world.families[task]].add((period, len(later)))
        at_home += [node == home for _, node in later]
    assert all(len(each) == 1 for each in rhythms.values())
    periods, repeats = np.array([each.pop() for each in rhythms.values()]).T
    assert (periods.min(), periods.max(), repeats.min(), repeats.max()) == (2, 12, 1, 16)
    assert np.median(repeats) == 4  # log-uniform on [1, 16]
    assert np.mean(at_home) == pytest.approx(0.7 + 0.3 / 7, abs=0.01)


@pytest.mark.parametrize(("pattern", "earliest", "mean_delay"), [("burst", 1, 10), ("echo", 25, 2)])
def test_bursts_and_echoes_follow_their_laws(pattern, earliest, mean_delay):
    fixed = "workload.life_slots=[10,10]", "workload.period_slots=[25,25]", "workload.volume=[5,5]"
    of_tasks = waits(only(pattern, *fixed))
    assert np.mean([len(each) for each in of_tasks]) == pytest.approx(5, rel=0.03)
    every = np.concatenate(of_tasks)
    assert every.min() == earliest
    # The floor of an exponential is geometric.
    assert every.mean() - earliest == pytest.approx(1 / np.expm1(1 / mean_delay), rel=0.03)


def test_a_lower_alpha_makes_nodes_less_alike():
    def overlap(alpha):
        world = only("none", f"workload.alpha={alpha}")
        first, second = (set(world.families[world.demands[n]["tasks"]]) for n in (0, 1))
        return len(first & second) / len(first | second)

    assert overlap(0.05) < overlap(1) / 2


def test_training_sees_the_first_600_slots_and_longer_training_starts_earlier():
    usual, longer = iot(), iot("training.rounds=40")

    def families(world, phase, slot):
        return world.families[world.demand(2, phase, 1).draw(slot).tasks].tolist()

    for slot in (0, 599):
        expected = families(usual, "evaluate", slot)
        assert families(usual, "train", slot) == families(longer, "train", slot + 200) == expected
    earliest = [len(families(longer, "train", slot)) for slot in range(50)]
    assert np.mean(earliest) == pytest.approx(len(usual.demands[2]["tasks"]) / 1000, rel=0.25)


def test_a_stored_world_keeps_its_families_and_its_earlier_slots(tmp_path):
    world = iot("training.rounds=40")
    save_world(world, tmp_path / "world", [1])
    loaded = load_world(world.scenario, tmp_path / "world")
    np.testing.assert_equal(loaded.families, world.families)
    assert (loaded.family_count, loaded.traits) == (2000, world.traits)
    np.testing.assert_equal(*(each.demand(1, "train", 1).draw(3) for each in (loaded, world)))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("workload.alpah=2", "Did you mean 'alpha'"),
        ("workload.timer_chance=0.7", "sum to over 1"),
        ("training.rounds=100000", "Lower training.rounds"),
    ],
)
def test_a_mistake_is_named(assignment, message):
    with pytest.raises(InputError, match=message):
        iot(assignment)
