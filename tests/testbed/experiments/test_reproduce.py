import csv
from statistics import fmean, geometric_mean

import pytest

from edgefed import Scenario, simulate
from edgefed_testbed.experiments import bicc, study
from edgefed_testbed.experiments.bicc.plan import FIRST_SEED, Plan
from edgefed_testbed.experiments.workers import Workers

TINY = {
    "training.rounds": 2,
    "training.slots_per_round": 6,
    "training.replicas": 1,
    "evaluation.slots": 4,
    "evaluation.replicas": 1,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("bicc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bicc, "QUICK", Plan(2, (1, 6), (20, 50), (3, 7), TINY))
        study.reproduce("bicc", out, Workers(2), quick=True)
    return out


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def mean(policy, measure, changes, average=fmean):
    if policy != "lfu":
        changes = {"training.aggregation": "contribution"} | changes
    scenarios = (
        Scenario().changed(TINY | changes | {"policy": policy, "seed": FIRST_SEED + seed})
        for seed in range(2)
    )
    return average([simulate(scenario).summary[measure] for scenario in scenarios])


def test_every_figure_comes_in_three_forms_and_has_a_claim(folder):
    sources = {claim["source"] for claim in read(folder / "claims.csv")}
    for number in range(4, 12):
        assert f"Fig. {number}" in sources
        assert (folder / f"fig{number:02}.pdf").read_bytes().startswith(b"%PDF")
        assert (folder / f"fig{number:02}.png").read_bytes().startswith(b"\x89PNG")
        assert {row["seeds"] for row in read(folder / f"fig{number:02}.csv")} == {"2"}


def test_plotted_points_and_claims_are_those_of_separate_runs(folder):
    def point(figure, **where):
        (row,) = (row for row in read(folder / figure) if where.items() <= row.items())
        return row

    small = {"network.cache_bits": 1e6}
    hit_rate = mean("lfu", "own_hit_rate", small) + mean("lfu", "shared_rate", small)
    plotted = point("fig08.csv", policy="lfu", cache_mbit="1")["hit_rate"]
    assert float(plotted) == pytest.approx(hit_rate)

    plotted = point("fig10.csv", policy="fade", kinds="20")["cost"]
    assert float(plotted) == pytest.approx(mean("fade", "cost", {"tasks.kinds": 20}))

    claim = point("claims.csv", statement="bicc, one bad node: contribution weights beat FedAvg")
    bad = {"agent.bad_node": 0}
    assert float(claim["measured"]) == pytest.approx(mean("bicc", "cost", bad, geometric_mean))
    fedavg = bad | {"training.aggregation": "fedavg"}
    assert float(claim["against"]) == pytest.approx(mean("bicc", "cost", fedavg, geometric_mean))


def test_an_unknown_study_is_refused_before_a_folder_is_made(edgefed, tmp_path):
    assert "Did you mean 'bicc'" in edgefed("reproduce", "bic", cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())
