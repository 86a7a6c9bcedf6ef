"""Both papers' quick reproductions, through the command."""

import csv
import json


def reproduce(edgefed, study, out, figures):
    claims = json.loads(edgefed("reproduce", study, "--quick", "--out", out, "--json").stdout)
    for figure in figures:
        assert (out / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert read(out / f"{figure}.csv")
    return {claim["statement"]: claim["verdict"] for claim in claims["claims"]}


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_multi_task_study(edgefed, tmp_path):
    verdicts = reproduce(edgefed, "mtfnn", tmp_path, ["fig3"])
    accuracy = {
        (row["method"], int(row["devices"])): float(row["accuracy_percent"])
        for row in read(tmp_path / "table2.csv")
    }
    for devices in (2, 3, 4):
        # SCIP is scored against our own solver, and the network against a guess.
        assert accuracy["branch and bound", devices] == 100
        assert 75 < accuracy["MTFNN", devices] < 100
    assert verdicts["MTFNN is more accurate than branch and bound"] == "fails"


def test_the_cache_aided_study(edgefed, tmp_path):
    verdicts = reproduce(edgefed, "noma-cache", tmp_path, [f"fig{n}" for n in range(5, 11)])
    energy_j = {
        (row["method"], row["seed"]): float(row["energy_j"])
        for row in read(tmp_path / "methods-by-seed.csv")
    }
    for seed in "012":
        assert energy_j["exact", seed] <= energy_j["bla", seed] < energy_j["all-local", seed]
    assert verdicts["A cache saves energy"] == "holds"
