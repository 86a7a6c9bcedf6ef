import csv
import hashlib
import json
from collections import Counter

import numpy as np
import pytest

from edgefed.base.errors import InputError
from edgefed.base.model import model_sha256
from edgefed.base.storage import load_arrays, save_arrays
from edgefed.runs.inline import simulate
from edgefed.scenario import Scenario, load_scenario
from edgefed.scenario.schedule import schedule_round
from edgefed.scenario.trace import Trace
from edgefed.workloads.building import build_world
from edgefed.workloads.demand import open_demand
from edgefed.workloads.traces.log import read_log
from edgefed.workloads.traces.numbering import number_keys
from edgefed.world import load_world, save_world
from running import ENVIRONMENT, run_arguments

TRAINING = {"training.rounds": 3, "training.slots_per_round": 15, "training.replicas": 2}


def random_log(requests=403):
    rng = np.random.default_rng(1)
    return [
        {"time": 10 * i, "client": f"u{rng.integers(30)}", "object": f"o{rng.zipf(1.3) % 90}"}
        for i in range(requests)
    ]


@pytest.fixture
def world_of(tmp_path):
    def build(rows, **settings):
        with (tmp_path / "log.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        changes = {"trace.path": str(tmp_path / "log.csv"), "network.nodes": 3, "policy": "lru"}
        if "trace__slot_s" not in settings:
            changes["trace.slot_requests"] = 10
        changes |= {key.replace("__", "."): value for key, value in settings.items()}
        return build_world(Scenario().changed(changes))

    return build


def replayed(world):
    """Every request of the evaluation, as its slot, node and object's name."""
    demands = [open_demand(world, node, "evaluate", 1) for node in range(world.nodes)]
    return [
        (slot, node, world.object_names[task])
        for slot in range(world.scenario.evaluation.slots)
        for node, demand in enumerate(demands)
        for task in demand.draw(slot).tasks
    ]


def sizes(world, name):
    return tuple(int(column[world.object_names.index(name)]) for column in world.catalogue)


@pytest.mark.parametrize("slot_s", [None, 70, 3])
def test_every_request_reaches_its_slot_and_its_clients_node_in_order(world_of, slot_s):
    rows = random_log()
    expected = [
        (
            row["time"] // slot_s if slot_s else i // 10,
            int.from_bytes(hashlib.md5(row["client"].encode()).digest()[8:], "little") % 3,
            row["object"],
        )
        for i, row in enumerate(rows)
    ]
    world = world_of(rows, **({"trace__slot_s": slot_s} if slot_s else {}))
    assert replayed(world) == sorted(expected, key=lambda request: request[:2])


def test_unsorted_rows_are_sorted_and_ties_keep_their_order(world_of):
    rows = [{"time": t, "object": name} for t, name in zip([5, 1, 5, 1, 0], "abcde", strict=True)]
    world = world_of(rows, network__nodes=1, trace__slot_requests=2)
    assert "".join(name for _, _, name in replayed(world)) == "ebdac"


def test_times_far_closer_than_the_logs_length_are_still_put_in_order(world_of):
    times = [9e10, *(np.random.default_rng(0).integers(50, size=300) / 1000).tolist()]
    rows = [{"time": time, "object": str(row)} for row, time in enumerate(times)]
    expected = [row["object"] for row in sorted(rows, key=lambda row: row["time"])]
    assert [name for _, _, name in replayed(world_of(rows, network__nodes=1))] == expected


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6, 10**9])
def test_the_unit_of_unix_times_is_recognised(world_of, per_second):
    rows = [{"time": (1_700_000_000 + s) * per_second, "object": "a"} for s in (0, 59, 60, 185)]
    assert [slot for slot, _, _ in replayed(world_of(rows, trace__slot_s=60))] == [0, 0, 1, 3]


@pytest.mark.parametrize(
    ("heading", "per_second"),
    [("time_ms", 1e3), ("timeMs", 1e3), ("TIME (MS)", 1e3), ("t [µs]", 1e6), ("status", 1)],
)
def test_a_unit_in_the_heading_is_used(world_of, heading, per_second):
    rows = [{heading: s * per_second, "object": "a"} for s in (0, 59, 60, 185)]
    world = world_of(rows, trace__slot_s=60, trace__columns__time=heading)
    assert [slot for slot, _, _ in replayed(world)] == [0, 0, 1, 3]


def test_times_that_may_be_days_need_their_unit(world_of):
    rows = [{"time": day, "object": "a"} for day in (45362.0, 45362.5)]
    with pytest.raises(InputError, match="spreadsheet's days"):
        world_of(rows, trace__slot_s=3600)
    assert (
        world_of(rows, trace__slot_s=3600, trace__time_unit_s=86400).scenario.evaluation.slots == 13
    )


def test_requests_without_a_client_are_spread_and_none_is_lost(world_of):
    rows = [{"object": row["object"]} for row in random_log(900)]
    requests = replayed(world_of(rows))
    assert Counter(name for _, _, name in requests) == Counter(row["object"] for row in rows)
    assert min(Counter(node for _, node, _ in requests).values()) > 250


@pytest.mark.parametrize(
    ("names", "nodes"),
    [(["2", "0"], [2, 0]), (["3", "1", "2"], [2, 0, 1]), (["edge-10", "edge-2"], [1, 0])],
)
def test_a_node_column_overrides_the_client(world_of, names, nodes):
    rows = [{"object": "a", "client": "same", "node": name} for name in names]
    assert [node for _, node, _ in replayed(world_of(rows, trace__slot_requests=1))] == nodes


def test_sizes_are_the_largest_logged_or_drawn_from_the_seed_and_name(world_of):
    fields = "object", "size", "input_bits", "cycles"
    table = [("a", 5, "", 7), ("a", 9, 100, ""), ("b", 0, 1000, ""), ("c", "-", "", "")]
    rows = [dict(zip(fields, row, strict=True)) for row in table]
    world = world_of(rows, trace__slot_requests=1)
    assert sizes(world, "a") == (100, 7, 72)
    assert sizes(world, "b")[2] == 1 and 5000 <= sizes(world, "b")[1] <= 15_000
    assert 300e3 <= sizes(world, "c")[2] <= 500e3
    other_log = [{"object": name} for name in "xyc"]
    assert sizes(world_of(other_log, trace__slot_requests=1), "c") == sizes(world, "c")
    assert sizes(world_of(other_log, trace__slot_requests=1, seed=1), "c") != sizes(world, "c")


def test_an_object_over_the_cache_is_served_but_never_cached(world_of):
    rows = [{"object": name, "size": size} for name, size in [("big", 900), ("small", 100)] * 50]
    world = world_of(rows, network__nodes=1, network__cache_share=0.25)
    assert world.cache_bits.tolist() == [2000]
    summary = simulate(world).summary
    assert summary["nodes"][0]["cached_tasks"] == [world.object_names.index("small")]
    assert (summary["own_hit_rate"], summary["miss_rate"]) == (0.5, 0.5)


def test_training_loops_over_the_first_part_and_the_rest_is_measured(world_of):
    world = world_of([{"object": i} for i in range(10)], network__nodes=1, trace__slot_requests=1)
    demand = open_demand(world, 0, "train", 2)
    drawn = np.array([demand.draw(slot).tasks for slot in range(8)]).T.tolist()
    assert drawn == [[0, 1, 2, 3, 4, 5, 0, 1], [3, 4, 5, 0, 1, 2, 3, 4]]
    evaluation = schedule_round(world.scenario, world.scenario.training.rounds + 1)
    assert (evaluation.replicas, evaluation.slots, evaluation.first_measured_slot) == (
        1,
        range(10),
        6,
    )
    assert len(world.first_cache_order) == 0


def test_the_model_does_not_depend_on_the_held_out_requests(world_of):
    def trained(rows):
        settings = {key.replace(".", "__"): value for key, value in TRAINING.items()}
        world = world_of(rows, policy="bicc", network__cache_bits=2e6, **settings)
        return model_sha256(simulate(world).model)

    rows = random_log(400)
    other_future = rows[:240] + [row | {"object": f"new{row['time']}"} for row in rows[240:]]
    other_past = [row | {"object": "o1"} for row in rows[:100]] + rows[100:]
    assert trained(other_future) == trained(rows) != trained(other_past)


@pytest.mark.parametrize("policy", ["lru2", "lfu", "greedy", "bicc"])
def test_slots_with_no_requests_are_fine(world_of, policy):
    rows = [{"time": t, "client": "one", "object": t % 3} for t in (0, 1, 2, 20, 21, 40)]
    world = world_of(rows, policy=policy, trace__slot_s=1, training__rounds=2)
    assert np.isfinite(simulate(world).summary["cost"])


def test_a_saved_world_resolves_alike_and_holds_only_its_nodes_part(world_of, tmp_path):
    world = world_of(random_log())
    (tmp_path / "scenario.toml").write_text(world.scenario.to_toml())
    assert build_world(load_scenario(tmp_path / "scenario.toml")).scenario == world.scenario

    save_world(world, tmp_path / "node", [1])
    (tmp_path / "log.csv").unlink()
    own = load_world(world.scenario, tmp_path / "node")
    assert list(own.demands) == [1] and not own.object_names
    np.testing.assert_equal(own.demands[1], world.demands[1])


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"object": "a"}], {}, "fill one slot.*Lower trace.slot_requests"),
        ([{"object": "a"}], {"trace__slot_s": 1}, "no time column"),
        ([{"object": "a", "time": 1}, {"object": "b", "time": ""}], {}, "line 3: 'time' is empty"),
        ([{"object": "a", "time": t} for t in (0, 1e9)], {"trace__slot_s": 1}, "stray time"),
        ([{"object": "a", "size": -1}], {}, "line 2: 'size' is -1"),
        ([{"object": "a", "node": f"n{i}"} for i in range(20)], {}, "needs 20 nodes"),
        ([{"object": "a"}], {"trace__columns__size": "byts"}, "no column 'byts'"),
        ([{"object": "a"}], {"trace__time_unit_s": 2}, "time_unit_s has no effect"),
        ([{"object": "a"}], {"trace__skip_malformed": True}, "skip_malformed has no effect"),
        ([{"object": "a", "size": 1}] * 20, {"tasks__result_bits": [1, 2]}, "bits has no effect"),
        ([{"object": "a", "host": "shop"}], {}, "may name the server"),
        ([{"object": "a", "count": -1}], {}, "line 2: 'count' is -1"),
        ([{"object": "a", "op": "PUT"}], {"trace__filter__op": "GET"}, "in 1, 'op' is not GET"),
        ([{"object": "a", "op": "PUT"}], {"trace__filter__ops": "GET"}, "Did you mean 'op'"),
        ([{"object": "a"}], {"trace__path": None}, "no log. Set trace.path"),
    ],
)
def test_mistakes_are_named(world_of, rows, settings, message):
    with pytest.raises(InputError, match=message):
        world_of(rows, **settings)


def test_numbering_matches_a_dictionary():
    keys = np.random.default_rng(0).integers(5000, size=20_000).astype(np.uint64) * np.uint64(96)
    numbers = {0: -1}
    expected = [numbers.setdefault(key, len(numbers) - 1) for key in keys.tolist()]
    codes, first_rows = number_keys(keys[::-1], np.arange(len(keys))[::-1], 10_000)
    assert codes.tolist() == expected
    assert keys[first_rows].tolist() == list(numbers)[1:]
    assert len(number_keys(keys, np.arange(len(keys)), 100)[1]) == 101


def test_processes_replay_a_log_as_the_inline_runtime_does(world_of, edgefed, tmp_path):
    world = world_of(random_log(), policy="toy_policies:Counting")
    settings = TRAINING | {"network.nodes": 3, "policy": "toy_policies:Counting"}
    settings |= {"trace.path": "log.csv", "trace.slot_requests": 10}
    edgefed(*run_arguments(tmp_path / "run", settings), cwd=tmp_path, env=ENVIRONMENT)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    inline = simulate(world.scenario.changed(TRAINING)).summary
    assert (summary["model_sha256"], summary["cost"]) == (inline["model_sha256"], inline["cost"])


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        (
            "nasa_19950801.csv",
            {"requests": 27_824, "objects": 1731, "clients": 2295, "resized_objects": 172},
        ),
        ("cache2k_web07.csv", {"requests": 76_118, "objects": 20_484, "clients": None}),
    ],
)
def test_the_public_logs_are_described(shared, edgefed, name, facts):
    found = json.loads(edgefed("trace", shared / "traces" / name, "--json").stdout)
    assert {key: found[key] for key in facts} == facts


def test_a_date_beside_the_time_of_day_is_not_called_unused(tmp_path):
    (tmp_path / "log").write_text("date,time,url,agent\n2024-01-01,23:00:00,a,x\n")
    assert read_log(Trace(path=str(tmp_path / "log"))).unused_headings == ["agent"]


def test_trace_says_how_it_read_the_file(edgefed, tmp_path):
    (tmp_path / "log").write_text("March\nURL;Bytes;Agent\n\x1b[2J;5;x\n\x1b[2J;6;x\nb;1;y\n")
    text = edgefed("trace", tmp_path / "log", "--set", "trace.slot_requests=1").stdout
    for part in ("semicolons, header in row 2", "'Bytes', in bytes", "'Agent'", "1 change size"):
        assert part in text
    assert "?[2J (2)" in text
    assert "Cannot read" in edgefed("trace", tmp_path / "absent", expect=2).stderr


def test_a_log_stored_by_release_0_2_is_replayed_alike(world_of, tmp_path):
    world = world_of(random_log())
    save_world(world, tmp_path / "world", range(3), with_names=True)
    arrays, _ = load_arrays(tmp_path / "world", "world")
    del arrays["families"]
    save_arrays(tmp_path / "world", "world", arrays)  # that release wrote no notes
    old = load_world(world.scenario, tmp_path / "world")
    assert replayed(old) == replayed(world)
    assert (old.training_window, old.traits, old.family_count) == (range(24), (24, False), 1)
