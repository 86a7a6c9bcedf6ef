"""Figures 5 to 10 of "Cache-Aided NOMA Mobile Edge Computing: A Reinforcement Learning
Approach", and its claims."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefed.access.methods import LEARNERS
from edgefed_testbed.experiments import noma_cache_jobs
from edgefed_testbed.experiments.charts import Axis, bar_chart, line_chart
from edgefed_testbed.experiments.claims import Claim, higher, lower
from edgefed_testbed.experiments.intervals import Row, summarise
from edgefed_testbed.experiments.jobs import Job
from edgefed_testbed.experiments.noma_forecasts import forecast_claims
from edgefed_testbed.experiments.study import Study

# Series that are a method under other constants.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "saq, no cache": ("saq", {"cache_slots": 0}),
    "exact, no cache": ("exact", {"cache_slots": 0}),
    "exact, OMA": ("exact", {"access": "oma"}),
}
SWEPT = ["saq", "bla", "exact", "all-local", "all-offload", "saq, no cache"]
RATES = (0.01, 0.1, 0.9)

ENERGY = Axis("energy_j", "Energy per slot (J)")
EXCESS = Axis("excess_percent", "Energy above the per-slot optimum (%)")


def reproduce(study: Study) -> list[Claim]:
    return [
        *forecast_claims(study),
        *_method_claims(study),
        *_sweep_claims(study),
        *_rate_claims(study),
    ]


def _seeds(study: Study) -> range:
    return range(3 if study.quick else 20)


def _runs(study: Study, names: Sequence[str], settings: Sequence[Row]) -> list[Row]:
    """A row for each series, setting and seed."""
    labels, jobs = [], []
    for name in names:
        method, changes = VARIANTS.get(name, (name, {}))
        for setting in settings:
            labels.append((name, setting))
            arguments = {"method": method, "slots": 20_000, "seeds": len(_seeds(study))}
            jobs.append(Job(noma_cache_jobs.energies, arguments | setting | changes))
    return [
        {"method": name, "seed": seed} | setting | measures
        for (name, setting), by_seed in zip(labels, study.run(jobs), strict=True)
        for seed, measures in enumerate(by_seed)
    ]


def _energies(runs: Sequence[Row], measure: str = "energy_j", **wanted: Any) -> np.ndarray:
    return np.array([run[measure] for run in runs if wanted.items() <= run.items()])


def _method_claims(study: Study) -> list[Claim]:
    names = ["exact", *LEARNERS, "all-offload", "all-local", "exact, OMA", "exact, no cache"]
    runs = _runs(study, [*names, "saq, no cache"], [{}])
    optimum_j = _energies(runs, method="exact")
    for run in runs:
        run["excess_percent"] = 100 * (run["energy_j"] / optimum_j[run["seed"]] - 1)
        run["exploring_percent"] = 100 * (run["exploring_energy_j"] / optimum_j[run["seed"]] - 1)
    study.table("methods-by-seed", runs)
    rows = summarise([run for run in runs if run["method"] in names[1:]], ["method"], EXCESS.field)
    chart = bar_chart(rows, EXCESS, "method").properties(title="Every method, at the defaults")
    study.figure("methods", chart, rows)

    def cheaper(
        source: str, statement: str, ours: str, theirs: str, key: str = "energy_j"
    ) -> Claim:
        sides = (_energies(runs, key, method=method) for method in (ours, theirs))
        return lower(source, statement, "J a slot", *sides)

    return [
        cheaper("Fig. 7", "SAQ beats computing everything locally", "saq", "all-local"),
        cheaper("Fig. 7", "SAQ beats offloading everything", "saq", "all-offload"),
        cheaper(
            "Fig. 7", "So does SAQ with the printed state and reward", "saq-paper", "all-offload"
        ),
        cheaper("Fig. 8", "A cache saves energy", "saq", "saq, no cache"),
        cheaper("Sec. I-B", "NOMA needs less energy than OMA", "exact", "exact, OMA"),
        cheaper("Sec. I-B", "BLA beats ε-greedy once both are frozen", "bla", "epsilon-greedy"),
        cheaper(
            "Sec. I-B",
            "BLA beats ε-greedy while both explore",
            "bla",
            "epsilon-greedy",
            "exploring_energy_j",
        ),
        cheaper(
            "Sec. I-B",
            "BLA with the printed state and reward beats ε-greedy",
            "bla-paper",
            "epsilon-greedy",
        ),
        lower(
            "Thm. 2",
            "BLA converges to the optimal action, within 1% in energy",
            "% above optimum",
            _energies(runs, EXCESS.field, method="bla"),
            1.0,
        ),
    ]


def _sweep_claims(study: Study) -> list[Claim]:
    def sweep(
        name: str, title: str, x: Axis, values: Sequence[float], unit: float = 1
    ) -> list[Row]:
        names = [each for each in SWEPT if x.field not in VARIANTS.get(each, ("", {}))[1]]
        runs = _runs(study, names, [{x.field: value} for value in values])
        rows = summarise(runs, ["method", x.field], ENERGY.field)
        drawn = [row | {x.field: row[x.field] / unit} for row in rows]
        study.figure(
            name, line_chart(drawn, x, ENERGY, "method", SWEPT).properties(title=title), rows
        )
        return [run for run in runs if run["method"] == "bla"]

    size = Axis("input_kb", "Input of every task (KB)")
    speed = Axis("server_hz", "Server's speed (GHz)")
    room = Axis("cache_slots", "Results that the cache holds, of 10")
    by_size = sweep("fig7", "Figure 7: energy and task size", size, [300, 425, 550, 675, 800])
    by_speed = sweep(
        "fig8", "Figure 8: energy and server speed", speed, [5e9, 1e10, 15e9, 2e10, 3e10], 1e9
    )
    by_room = sweep("fig9", "Figure 9: energy and cache size", room, [0, 2, 4, 6, 8])

    base_j = _energies(by_room, cache_slots=2)
    faster_j, roomier_j = _energies(by_speed, server_hz=2e10), _energies(by_room, cache_slots=4)
    large_j, small_j = (_energies(by_size, input_kb=kb) for kb in (800, 300))
    return [
        higher("Fig. 7", "Larger inputs take more energy", "J a slot", large_j, small_j),
        lower("Fig. 8", "Twice the server's speed saves energy", "J a slot", faster_j, base_j),
        lower("Fig. 9", "Twice the cache saves energy", "J a slot", roomier_j, base_j),
        lower(
            "Sec. V-C",
            "Doubling the speed saves more than doubling the cache",
            "J a slot",
            faster_j,
            roomier_j,
        ),
    ]


def _rate_claims(study: Study) -> list[Claim]:
    stops = [round(slots) for slots in np.geomspace(100, 50_000, 18)]
    arguments = {"rates": RATES, "stops": stops}
    results = study.run(
        [Job(noma_cache_jobs.convergence, arguments | {"seed": seed}) for seed in _seeds(study)]
    )
    runs = [
        {"learner": learner, "slots": slots, EXCESS.field: excess}
        for curves in results
        for learner, curve in curves.items()
        for slots, excess in zip(stops, curve, strict=True)
    ]
    rows = summarise(runs, ["learner", "slots"], EXCESS.field)
    chart = line_chart(rows, Axis("slots", "Slots of learning", log=True), EXCESS, "learner")
    study.figure("fig10", chart.properties(title="Figure 10: convergence"), rows)

    slow, middling, fast = (
        np.array([each[f"saq, fixed rate {rate:g}"] for each in results]) for rate in RATES
    )
    return [
        lower(
            "Fig. 10",
            "A higher rate converges faster: 0.1 against 0.01",
            "mean % above optimum",
            middling.mean(axis=1),
            slow.mean(axis=1),
        ),
        higher(
            "Fig. 10",
            "Too high a rate ends worse: 0.9 against 0.1",
            "last % above optimum",
            fast[:, -1],
            middling[:, -1],
        ),
    ]
