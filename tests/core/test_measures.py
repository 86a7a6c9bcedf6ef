"""The measures by request and by slot, against every request written out."""

from typing import ClassVar

import numpy as np
import pytest

import edgefed
from edgefed.scenario.schedule import schedule_round


class Recording(edgefed.Policy):
    seen: ClassVar[list] = []

    def act(self, view):
        return edgefed.Action(view.requests, edgefed.estimated_split(self.site, view))

    def observe(self, view, action, result):
        bits = self.site.catalogue.result_bits[view.task]
        for row in zip(view.requests, result.outcome, bits, result.delay_s, strict=True):
            self.seen.extend([(view.slot, *row[1:])] * row[0])
        self.seen_costs.append((view.slot, result.cost.sum(), result.energy_j.sum()))

    seen_costs: ClassVar[list] = []


def test_measures_match_the_requests_one_by_one():
    settings = ["policy=" + f"{__name__}:Recording", "evaluation.slots=9", "evaluation.replicas=2"]
    outcome = edgefed.simulate(edgefed.load_scenario("scarce", settings))
    requests, costs = np.array(Recording.seen), np.array(Recording.seen_costs)
    periods = [(row, [row["slot"]]) for row in outcome.slots] + [(outcome.summary, range(5, 9))]
    assert len(periods) == 10
    for measures, slots in periods:
        _, kind, bits, delay_s = requests[np.isin(requests[:, 0], slots)].T
        hit = kind == edgefed.OUTCOME_NAMES.index("hit")
        _, cost, energy_j = costs[np.isin(costs[:, 0], slots)].mean(axis=0) / 2
        expected = {"cost": cost, "energy_j": energy_j, "request_hit_rate": hit.mean()}
        expected["byte_hit_rate"] = bits[hit].sum() / bits.sum()
        assert {name: measures[name] for name in expected} == pytest.approx(expected)
        for rank in (50, 95, 99):
            exact_s = np.percentile(delay_s, rank, method="inverted_cdf")
            assert measures[f"delay_p{rank}_s"] == pytest.approx(exact_s, rel=0.005)
    assert outcome.summary["delay_p99_s"] > 0


@pytest.mark.parametrize("slots", [1, 999, 1001, 54_321])
def test_spans_cover_a_round_and_split_where_measuring_starts(slots):
    scenario = edgefed.load_scenario().changed({"evaluation.slots": slots, "training.rounds": 0})
    round_ = schedule_round(scenario, 1)
    spans = round_.span_of(np.arange(slots))
    starts = [round_.first_slot_of(span) for span in range(round_.spans)]
    assert np.flatnonzero(np.diff(spans, prepend=-1)).tolist() == starts
    assert starts[round_.first_measured_span] == round_.first_measured_slot
    assert round_.spans <= 1_002
