"""Workloads that users write."""

from pathlib import Path

import numpy as np
import pytest

from edgefed import InputError, Requests, RunError, Workload, load_scenario, simulate
from edgefed.workloads.building import build_world


class Given(Workload):
    """Returns what a test puts in `answer`."""

    answer = None

    def requests(self, slots, rng):
        self.scenario.market.refusing.append(0)
        return type(self).answer(slots)


@pytest.fixture
def world_of(monkeypatch):
    def build(answer, *assignments, **attributes):
        for name, value in (attributes | {"answer": answer}).items():
            monkeypatch.setattr(Given, name, value)
        settings = [f"tasks.workload={__name__}:Given", "network.nodes=2", "evaluation.slots=4"]
        return build_world(load_scenario("paper", [*settings, "policy=lru", *assignments]))

    return build


def test_the_example_runs_and_its_stories_age(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    scenario = load_scenario("paper", ["tasks.workload=own_workload:News", "evaluation.slots=200"])
    lru, lfu = (simulate(scenario.changed({"policy": each})).summary for each in ("lru", "lfu"))
    lasting = simulate(scenario.changed({"policy": "lru", "workload.stories_per_slot": 0.1}))
    assert lasting.summary["cost"] < lru["cost"] < lfu["cost"]


def test_requests_arrive_as_listed_with_their_sizes_and_families(world_of):
    def answer(slots):
        slot = [slots.start + 1, slots.start, slots.start + 1]
        return Requests(slot, 1, [70, -5, -5], family=[2, 0, 0], result_bits=[8e3, 9e3, 9e3])

    world = world_of(answer, first_cache=[70])
    demand = world.demand(1, "evaluate", 1)
    sizes = [world.catalogue.result_bits[demand.draw(slot).tasks].tolist() for slot in range(3)]
    assert sizes == [[9000], [8000, 9000], []]
    assert world.families[demand.draw(1).tasks].tolist() == [2, 0] and world.family_count == 3
    assert world.catalogue.result_bits[world.first_cache_order].tolist() == [8000]
    assert world.scenario.market.refusing == []


def test_no_replica_trains_on_a_slot_twice_or_on_a_measured_one(world_of):
    training = "training={rounds=2, slots_per_round=3, replicas=2}"
    world = world_of(lambda slots: Requests(slots, 0, slots, cycles=np.add(slots, 100)), training)
    demand = world.demand(0, "train", 2)
    seen = np.array([world.catalogue.cycles[demand.draw(slot).tasks] - 100 for slot in range(6)])
    assert seen.T.ravel().tolist() == list(range(-10, 2))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda slots: None, "returned NoneType"),
        (lambda slots: Requests([], [], []), "no requests"),
        (lambda slots: Requests(slots, 2, 0), "node holds 2, .* from 0 to 1"),
        (lambda slots: Requests(range(len(slots)), 0, 0), "slot holds 0, .* to -1"),
        (lambda slots: Requests(slots, 0, [1, 2]), "differ in length: slot 4, task 2"),
        (lambda slots: Requests(slots, 0, 0.5), "task holds 0.5"),
        (lambda slots: Requests(slots, 0, np.nan), "task holds nan"),
        (lambda slots: Requests(slots, 0, "a"), "task should be a number"),
        (lambda slots: Requests(slots, None, 0), "node should be a number"),
        (lambda slots: Requests(slots, 0, [[1], [2, 3]]), "flat list"),
        (lambda slots: Requests(slots, 0, 0, result_bits=0), "result_bits holds 0"),
        (lambda slots: Requests(slots, 0, 7, family=np.mod(slots, 2)), "task 7 a family of both"),
        (lambda slots: Requests(slots, 0, 0, cycles=slots.stop or None), "in one call only"),
    ],
)
def test_a_wrong_answer_is_named(world_of, answer, message):
    with pytest.raises(InputError, match=message):
        world_of(answer)


def test_too_few_families_are_refused(world_of):
    with pytest.raises(InputError, match=r"family_count holds 2, .* from 4"):
        world_of(lambda slots: Requests(slots, 0, 0, family=3), family_count=2)


def test_mobility_needs_to_know_the_users(world_of):
    with pytest.raises(InputError, match="user column"):
        world_of(lambda slots: Requests(slots, 0, 0), "mobility={}")


def test_a_failure_names_the_users_line(world_of):
    with pytest.raises(RunError, match=r"workload Given failed in test_own_workloads\.py.*Zero"):
        world_of(lambda slots: 1 / 0)


def test_numpys_global_generator_is_seeded(world_of):
    def answer(slots):
        return Requests(slots, 0, slots, cycles=np.random.randint(1, 10**9, len(slots)))

    first, again, other = (
        world_of(answer, f"seed={seed}").catalogue.sha256() for seed in (1, 1, 2)
    )
    assert first == again != other
