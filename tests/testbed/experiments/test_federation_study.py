"""The federation study, shrunk to a few slots."""

import csv

import pytest

import edgefed
from edgefed_testbed.experiments.federation import reproduce
from edgefed_testbed.experiments.federation.plan import FIRST_SEED, Plan
from edgefed_testbed.experiments.study import Study
from edgefed_testbed.experiments.workers import Workers

TINY = {"training.rounds": 3, "training.slots_per_round": 4, "evaluation.slots": 10}


def test_every_figure_is_drawn_from_the_runs_that_it_names(tmp_path):
    claims = reproduce(Study("federation", tmp_path, Workers(1)), Plan(1, TINY))
    for source in {claim.source for claim in claims}:
        assert (tmp_path / f"{source}.png").read_bytes().startswith(b"\x89PNG")
    assert {claim.verdict for claim in claims} == {"ties"}  # one seed settles nothing

    default = edgefed.load_scenario("iot").changed(TINY | {"seed": FIRST_SEED})
    attacked = {f"nodes.{node}.behaviour": ["noise", "boast"] for node in (2, 4)}
    attacked["training.aggregation"] = "flwr.serverapp.strategy:FedAvg"
    costs = [
        edgefed.simulate(each).summary["cost"] for each in (default.changed(attacked), default)
    ]
    with (tmp_path / "attackers.csv").open() as file:
        ratios = {(row["rule"], row["attack"]): float(row["ratio"]) for row in csv.DictReader(file)}
    assert ratios["FedAvg", "noisy"] == pytest.approx(costs[0] / costs[1])
    assert costs[0] != costs[1]
