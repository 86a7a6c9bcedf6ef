import csv
import json
import math
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from edgefed import InputError, solve
from edgefed.access import solver
from edgefed.access.exact import solve_exactly
from edgefed.access.multitask.offloading import offloading_problem, sample_devices
from edgefed.scenario.access import Constants

CASES = json.loads((Path(__file__).parent / "cases/offloading.json").read_text())["cases"]
DEVICE = CASES[0]["devices"][0]


def write_table(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def as_columns(devices):
    groups, size = devices.h.shape
    columns = {name: field.ravel() for name, field in devices._asdict().items()}
    return columns | {"group": np.arange(groups).repeat(size)}


@pytest.mark.parametrize("method", ["auto", "exact", "learned", "scip"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_every_method_solves_the_worked_cases(case, method):
    if method == "scip":
        pytest.importorskip("pyscipopt")
    solution, expected = solve(case, method=method), case["expected"]
    assert solution.offload.tolist() == expected["offload"]
    assert solution.shares == pytest.approx(expected["shares"])
    assert solution.cost == pytest.approx([expected["cost"]])
    assert solution.method.tolist() == [method.replace("auto", "exact")]
    assert solution.optimal.tolist() == [method in ("auto", "exact")]


def test_the_command_reads_json_and_settings(edgefed, tmp_path):
    path = tmp_path / "group.json"
    path.write_text(json.dumps(CASES[1]))
    answer = json.loads(edgefed("solve", path, "--json", "--set", "server_hz=5e9").stdout)
    assert (answer["offload"], answer["method"]) == ([1, 1], "exact")
    assert answer["cost"] == pytest.approx(0.25 + 1.08 / 2)


def test_interleaved_groups_of_different_sizes_keep_their_order(tmp_path):
    devices = sample_devices(np.random.default_rng(0), 1, 9)._asdict()
    rows = [
        {"group": group} | {name: field[0, row] for name, field in devices.items()}
        for row, group in enumerate("zazzmazaz")
    ]
    together = solve(write_table(tmp_path / "devices.csv", rows, ";"))
    assert together.table.names == ["z", "a", "m"]
    for index, name in enumerate("zam"):
        places = [place for place, row in enumerate(rows) if row["group"] == name]
        alone = solve([rows[place] for place in places])
        assert together.cost[index] == alone.cost[0]
        assert together.shares[places].tolist() == alone.shares.tolist()


def test_the_csv_has_a_row_for_each_device_in_input_order(edgefed, tmp_path):
    rows = [DEVICE | {"group": group, "deadline_s": 9} for group in "bab"]
    path = write_table(tmp_path / "devices.csv", rows)
    solution = solve(path)
    printed = list(csv.DictReader(edgefed("solve", path, "--csv").stdout.splitlines()))
    assert [row["group"] + row["device"] for row in printed] == ["b1", "a1", "b2"]
    assert [float(row["share"]) for row in printed] == solution.shares.tolist()
    assert [float(row["group_cost"]) for row in printed] == solution.cost[[0, 1, 0]].tolist()


@pytest.mark.parametrize(("options", "shown"), [([], "Zo\\xeb"), (["--csv"], "Zoë")])
def test_a_name_that_the_locale_lacks_is_still_printed(edgefed, tmp_path, options, shown):
    path = write_table(tmp_path / "devices.csv", [DEVICE | {"group": "Zoë"}])
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert shown in edgefed("solve", path, *options, env=ascii_only).stdout


def test_one_hopeless_group_fails_the_command_but_not_the_others(edgefed, tmp_path):
    rows = [{"group": "=a"} | DEVICE, {"group": "b"} | DEVICE | {"deadline_s": 0.01}]
    path = write_table(tmp_path / "devices.csv", rows)
    done = edgefed("solve", path, "--json", expect=2)
    answer = json.loads(done.stdout)
    assert (answer["feasible"], answer["offload"]) == ([True, False], [[1], None])
    assert answer["cost"][1] is None
    assert "line 3 (group 'b'): the deadline of 0.01 s is impossible" in done.stderr
    first, second = csv.DictReader(edgefed("solve", path, "--csv", expect=2).stdout.splitlines())
    assert (first["group"], first["offload"]) == ("'=a", "1")
    assert (second["offload"], second["method"]) == ("", "infeasible")


@pytest.mark.parametrize("method", ["auto", "learned"])
def test_answers_meet_every_deadline_and_none_is_missed(method):
    rng = np.random.default_rng(0)
    devices = sample_devices(rng, 1_500, 12)
    devices.deadline_s[rng.random(devices.h.shape) < 0.5] = 1.3
    solution = solve(as_columns(devices), method=method, allow_infeasible=True)
    possible = np.isfinite(solve_exactly(offloading_problem(devices, Constants()))[0].cost)
    assert (solution.feasible == possible).all()
    assert 0.1 < possible.mean() < 0.9

    offload, shares = (
        each.reshape(-1, 12)[possible] for each in (solution.offload, solution.shares)
    )
    bits, cycles, local_hz, h, _, _, deadline_s = devices.take(possible)
    heard = (0.3 * h**2 * offload)[:, None, :] * (h[:, None, :] < h[:, :, None])
    upload_s = bits / (1e6 * np.log2(1 + 0.3 * h**2 / (7.9e-13 + heard.sum(axis=2))))
    with np.errstate(divide="ignore"):
        delay_s = np.where(offload, upload_s + cycles / (2.5e9 * shares), cycles / local_hz)
    assert (delay_s <= deadline_s * (1 + 1e-8)).all()
    assert (shares.sum(axis=1) <= 1 + 1e-8).all()


def test_when_the_search_runs_out_the_model_answers_and_claims_no_proof(monkeypatch):
    monkeypatch.setattr(solver, "solve_exactly", lambda problem: solve_exactly(problem, 3))
    devices = sample_devices(np.random.default_rng(0), 20, 30)
    solution = solve(as_columns(devices))
    assert set(solution.method) == {"learned"}
    assert not solution.optimal.any()
    best, _ = solve_exactly(offloading_problem(devices, Constants()))
    assert solution.cost == pytest.approx(best.cost, rel=0.01)


@pytest.mark.parametrize("method", ["auto", "learned", "scip"])
def test_a_device_with_no_signal_stays_local_and_hinders_nobody(method):
    if method == "scip":
        pytest.importorskip("pyscipopt")
    assert solve([DEVICE | {"h": 0}, DEVICE], method=method).offload.tolist() == [False, True]


def without(key):
    return {name: value for name, value in DEVICE.items() if name != key}


BAD_ROWS = {
    "negative size": (
        [DEVICE, DEVICE | {"input_bits": -5}],
        2,
        "'input_bits' is -5. It must be pos",
    ),
    "text": ([DEVICE, DEVICE | {"h": "strong"}], 2, "'h' is 'strong', which is not a number"),
    "blank": ([DEVICE, without("cycles")], 2, "'cycles' is (missing|empty)"),
    "huge": ([DEVICE | {"local_hz": 1e200}], 1, "'local_hz' is 1e\\+200. It must be between"),
    "no beta": ([without("beta") | {"alpha": 2}], 1, "'alpha' is over 1"),
    "deadline": ([DEVICE, DEVICE | {"deadline_s": 0.2}], 2, "deadline of 0.2 s is impossible"),
    "deadlines": ([DEVICE | {"deadline_s": 0.9}] * 2, 1, "together they cannot finish"),
    "spelling": ([DEVICE | {"group": name} for name in "aA"], 2, "'A' may or may not be 'a'"),
    "crowd": ([DEVICE] * 70, 65, "too many devices. This group has 70, and the limit is 64"),
}


@pytest.mark.parametrize("fault", BAD_ROWS)
def test_a_bad_row_is_named_with_its_cause(fault, tmp_path):
    rows, number, cause = BAD_ROWS[fault]
    with pytest.raises(InputError, match=f"device {number}\\b.*{cause}"):
        solve(rows)
    with pytest.raises(InputError, match=f"line {number + 1}\\b.*{cause}"):
        solve(write_table(tmp_path / "devices.csv", rows))


def test_columns_that_are_not_used_are_named_and_names_stay_text(edgefed, tmp_path):
    rows = [without("beta") | {"betta": 1, "server_hz": 9e9, "group": "\x1b[2J"}]
    assert solve(rows).table.unused == ["betta", "server_hz"]
    done = edgefed("solve", write_table(tmp_path / "devices.csv", rows))
    assert "not used: 'betta', 'server_hz'" in done.stderr
    assert "?[2J" in done.stdout


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(InputError, match=r"device 1: 'cycles' is missing\. Is it 'cycels'"):
        solve([without("cycles") | {"cycels": 1}])
    with pytest.raises(InputError, match="no cycles column"):
        solve(write_table(tmp_path / "devices.csv", [without("cycles")]))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "holds no devices"),
        ({"devices": 3}, "holds no devices"),
        ({"devices": [7]}, "device 1: write it as an object"),
        ({"devices": [DEVICE], "constant": {}}, "'constant' would be ignored"),
        ({"devices": [DEVICE], "constants": {"noise": 1}}, "Did you mean 'noise_w'"),
        ({"devices": [DEVICE | {"h": math.inf}]}, "'h' is inf"),
        (DEVICE, "must be a list"),
        ({name: [value] for name, value in DEVICE.items()} | {"h": [1, 1]}, "differ in length"),
    ],
)
def test_a_malformed_document_is_refused(document, cause):
    with pytest.raises(InputError, match=cause):
        solve(document)


def test_branch_and_bound_says_how_to_install_its_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscipopt", None)
    with pytest.raises(InputError, match=r"edgefed\[scip\]"):
        solve([DEVICE], method="scip")


@pytest.mark.parametrize("method", ["exact", "learned", "scip"])
def test_devices_need_no_deadline(tmp_path, method):
    if method == "scip":
        pytest.importorskip("pyscipopt")
    columns = as_columns(sample_devices(np.random.default_rng(0), 6, 4))
    expected = solve(columns | {"deadline_s": np.full(24, 1e4)}).cost
    del columns["deadline_s"]
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    written = [row | {"deadline_s": ("", "inf")[i % 2]} for i, row in enumerate(rows)]
    for devices in [
        columns,
        columns | {"deadline_s": np.full(24, np.inf)},
        write_table(tmp_path / "commas.csv", written),
        write_table(tmp_path / "semicolons.csv", written, ";"),
    ]:
        assert solve(devices, method=method).cost == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("key", ["deadline", "Deadline (ms)", "dedline_s"])
def test_a_misspelt_deadline_is_not_taken_for_none(key):
    device = {name: value for name, value in DEVICE.items() if name != "deadline_s"}
    with pytest.raises(InputError, match="Name it deadline_s"):
        solve([DEVICE, device | {key: 1}])
