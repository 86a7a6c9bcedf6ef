import tomllib
from pathlib import Path

import pytest
import tomli_w

from edgefed.base.errors import InputError
from edgefed.scenario import PRESETS, load_scenario, read_scenario, refuse_ignored


@pytest.mark.parametrize("preset", PRESETS)
def test_a_resolved_scenario_reads_back_unchanged(tmp_path, preset):
    scenario = load_scenario(preset, ["seed=3", "market.credit_limit=2.5"])
    (tmp_path / "saved.toml").write_text(scenario.to_toml())
    assert load_scenario(tmp_path / "saved.toml") == scenario


def test_spelling_of_keys_and_line_ends_do_not_matter(tmp_path):
    text = '\ufeffPolicy = "LFU"\r\n\r\n[Network]\r\nCache-Bits = "2e6"\r\n'
    (tmp_path / "typed.toml").write_bytes(text.encode())
    assert load_scenario(tmp_path / "typed.toml") == load_scenario("scarce", ["policy=lfu"])


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("network.nodse=3", "no key 'network.nodse'. Did you mean 'network.nodes'"),
        ("trainig.rounds=3", "Did you mean 'training'"),
        ("nodes=3", "Did you mean 'network.nodes'"),
        ("users=3", "Did you mean 'network.users'"),
        ("network.nodes=0", "network.nodes is 0, but it should be greater than or equal to 1"),
        ("network.nodes=true", "network.nodes: true and false mean nothing"),
        ("network.users=[1, 2]", "users lists 2 values for 7 nodes"),
        ("network.users=[1,2,3,4,5,6,-7]", r"users \(entry 7\) is -7, but it should be greater"),
        ("tasks.input_bits=4e6", "a list in brackets"),
        ("network=3", "a section"),
        ("network.neighbours=none", "'none', but it should be a whole number"),
        ("market.credit_limit=-1", "greater than or equal to 0"),
        ("network.cpu_hz=-1", "network.cpu_hz is -1"),
        ("network.cpu_hz=nan", "network.cpu_hz is nan"),
        ("network.nodes=100", "Set network.neighbours"),
        ("tasks.input_bits=[5, 3]", "runs backwards"),
        ("training.participants=8", "only 7 nodes"),
        ("market.refusing=[7]", "nodes 0 to 6"),
        ("training.replicas=2000", "less than or equal to 1024"),
        ("tasks.kinds=5000001", "less than or equal to 5000000"),
        ("version=3", "Upgrade edgefed"),
        ("seed", "is not KEY=VALUE"),
    ],
)
def test_a_mistake_names_the_key_and_the_fix(assignment, message):
    with pytest.raises(InputError, match=message):
        load_scenario("paper", [assignment])


def test_an_unknown_preset_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'scarce'"):
        load_scenario("scarse")


def test_an_empty_file_is_not_taken_for_the_defaults(tmp_path):
    (tmp_path / "empty.toml").touch()
    with pytest.raises(InputError, match="holds no settings"):
        load_scenario(tmp_path / "empty.toml")


def test_a_default_that_is_a_word_can_be_typed():
    numbers = ["market.credit_limit=1", "network.cache_share=0.1", "training.participants=2"]
    words = ["market.credit_limit=none", "network.cache_share=None", "training.participants=all"]
    assert load_scenario("paper", [*numbers, *words]) == load_scenario()
    assert load_scenario("drift", ["tasks.drift_every_slots=never"]) == load_scenario("crowded")
    assert load_scenario("city", ["network.neighbours=all"]).network.neighbours is None


def test_python_can_change_what_the_command_line_can(tmp_path):
    changes = {"access.method": "bla", "trace.path": tmp_path.resolve() / "log.csv"}
    assignments = [f"{key}={value}" for key, value in changes.items()]
    assert load_scenario().changed(changes) == load_scenario("paper", assignments)


def test_a_file_name_may_start_with_a_tilde():
    assert load_scenario("paper", ["trace.path=~$log.csv"]).trace.path.endswith("/~$log.csv")


def test_a_runs_folder_points_to_its_scenario(tmp_path):
    with pytest.raises(InputError, match=r"is a folder.*scenario\.toml"):
        load_scenario(tmp_path)


def test_one_assignment_needs_no_list():
    assert load_scenario("paper", "seed=3").seed == 3


LOG = "trace.path=log.csv"


@pytest.mark.parametrize(
    ("preset", "assignments"),
    [
        ("paper", ["network.cache_bits=1e6", "network.cache_share=0.1"]),
        ("paper", ["network.side_m=5", "network.sites=sites.csv"]),
        ("paper", ["tasks.drift_share=0.5"]),
        ("drift", ["tasks.drift_share=0.01"]),
        ("paper", ["tasks.drift_every_slots=600"]),
        ("paper", ["network.users=9", LOG]),
        ("paper", ["tasks.kinds=9", LOG]),
        ("paper", ["tasks.zipf_skew=1", LOG]),
        ("paper", ["tasks.workload=iot", LOG]),
        ("paper", ["evaluation.slots=9", LOG]),
        ("iot", ["network.users=9"]),
        ("iot", ["tasks.drift_every_slots=9"]),
        ("iot", ["evaluation.replicas=2"]),
        ("paper", ["training.participants=2", "policy=central-a2c"]),
        ("paper", ["training.participants=2", "training.aggregation=none"]),
        ("paper", ["nodes.2.slowness=2", "training.aggregation=none"]),
        ("paper", ["training.selection=first"]),
        ("paper", ["training.max_staleness=1"]),
        ("paper", ["market.first_ban_slots=5", "market.allowance_slots=unlimited"]),
    ],
)
def test_a_setting_with_no_effect_is_refused(tmp_path, preset, assignments):
    message = f"{assignments[0].partition('=')[0]} has no effect, because"
    with pytest.raises(InputError, match=message):
        load_scenario(preset, assignments)
    with pytest.raises(InputError, match=message):
        load_scenario(preset).changed(dict(each.split("=") for each in assignments))
    (tmp_path / "own.toml").write_text(PRESETS[preset].read_text())
    with pytest.raises(InputError, match="has no effect"):
        load_scenario(tmp_path / "own.toml", assignments)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_gives_way_and_what_is_stored_reads_back(tmp_path, preset):
    scenario = load_scenario(preset, [LOG, "network.cache_share=0.01"])
    stored = scenario.resolved({"tasks.kinds": 1731, "evaluation.slots": 159})
    (tmp_path / "stored.toml").write_text(stored.to_toml())
    assert load_scenario(tmp_path / "stored.toml") == stored
    with pytest.raises(InputError, match=r"evaluation\.slots has no effect"):
        load_scenario(tmp_path / "stored.toml", "evaluation.slots=20")


def test_an_edit_to_a_stored_scenario_is_checked_too(tmp_path):
    text = load_scenario("paper", LOG).to_toml().replace("users = 25", "users = 50")
    (tmp_path / "copy.toml").write_text(text)
    with pytest.raises(InputError, match=r"network\.users has no effect"):
        load_scenario(tmp_path / "copy.toml")


def test_baselines_may_leave_a_setting_without_effect():
    scenario = load_scenario("paper", ["training.participants=2", "tasks.drift_every_slots=500"])
    for change in [{"policy": "central-a2c"}, {"training.aggregation": "none"}]:
        assert scenario.changed(change).training.participants is None
    assert scenario.changed({"training.rounds": 0}).tasks.drift_every_slots == 500


def test_a_sweep_is_refused_only_if_no_point_uses_the_setting():
    def sweep(shared, *points):
        refuse_ignored([read_scenario("paper", [shared, point]) for point in points])

    sweep("tasks.drift_share=0.5", "tasks.drift_every_slots=never", "tasks.drift_every_slots=50")
    with pytest.raises(InputError, match=r"network\.users has no effect"):
        sweep(LOG, "network.users=25", "network.users=50")


def test_a_stored_run_of_version_1_loads_with_settings_that_it_ignored(tmp_path):
    document = tomllib.loads((Path(__file__).parent / "format_1/scenario.toml").read_text())
    document["network"] |= {"cache_bits": 1e6, "cache_share": 0.25}
    document["training"] |= {"participants": 1}
    (tmp_path / "scenario.toml").write_text(tomli_w.dumps(document))
    scenario = load_scenario(tmp_path / "scenario.toml")
    assert (scenario.version, scenario.network.cache_bits_for(8000)) == (2, 2000)
    assert (scenario.training.selection, scenario.training.aggregation) == ("first", "contribution")
    (tmp_path / "scenario.toml").write_text(scenario.to_toml())
    assert load_scenario(tmp_path / "scenario.toml") == scenario


def test_a_hand_written_file_of_version_1_means_what_it_says(tmp_path):
    (tmp_path / "own.toml").write_text("version = 1\n[training]\nparticipants = 2\n")
    assert load_scenario(tmp_path / "own.toml") == load_scenario("paper", "training.participants=2")
