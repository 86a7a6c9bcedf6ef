"""The cache-aided NOMA paper's Figures 5 and 6, and its LSTM beside simpler forecasts."""

import altair as alt
import numpy as np

from edgefed_testbed.experiments import noma_cache_jobs
from edgefed_testbed.experiments.charts import Axis, bar_chart, line_chart
from edgefed_testbed.experiments.claims import Claim, lower, lower_by_ratio
from edgefed_testbed.experiments.intervals import Row, summarise
from edgefed_testbed.experiments.jobs import Job
from edgefed_testbed.experiments.study import Study

RATES = (0.001, 0.005, 0.02)
GOALS = (0.1, 0.01)
STEPS_PER_POINT = 10
DEMANDS = {"walk": "Random walk", "counts": "Walk seen through 50 requests", "seasonal": "Seasonal"}


def forecast_claims(study: Study) -> list[Claim]:
    seeds = range(2 if study.quick else 5)
    return [*_figure_5(study, seeds), *_figure_6(study, seeds), *_baselines(study, seeds[:3])]


def _train(study: Study, seeds: range, rate: float, goal: float) -> list[Row]:
    arguments = {"rate": rate, "goal": goal, "steps": 200 if study.quick else 400}
    return study.run([Job(noma_cache_jobs.training, arguments | {"seed": seed}) for seed in seeds])


def _figure_5(study: Study, seeds: range) -> list[Claim]:
    trained = {rate: _train(study, seeds, rate, goal=0) for rate in RATES}
    points = [
        {"rate": f"peak rate {rate:g}", "step": STEPS_PER_POINT * point, "loss": loss}
        for rate, runs in trained.items()
        for run in runs
        for point, loss in enumerate(np.reshape(run["losses"], (-1, STEPS_PER_POINT)).mean(1), 1)
    ]
    rows = summarise(points, ["rate", "step"], "loss")
    loss = Axis("loss", "Squared error over the series' variance", log=True)
    chart = line_chart(rows, Axis("step", "Training step"), loss, "rate")
    study.figure("fig5", chart.properties(title="Figure 5: the LSTM's training loss"), rows)

    fast, slow = trained[RATES[-1]], trained[RATES[0]]
    mean_losses = ([np.mean(run["losses"]) for run in runs] for runs in (fast, slow))
    errors = ([run["mse"] for run in runs] for runs in (fast, slow))
    return [
        lower("Fig. 5", "The LSTM converges faster at a higher rate", "mean loss", *mean_losses),
        lower_by_ratio("Abstract", "Its forecast error falls as the rate rises", "MSE", *errors),
    ]


def _figure_6(study: Study, seeds: range) -> list[Claim]:
    loose, strict = (_train(study, seeds, RATES[-1], goal) for goal in GOALS)
    curves = {
        "true": loose[0]["true"],
        f"goal {GOALS[0]}": loose[0]["predicted"],
        f"goal {GOALS[1]}": strict[0]["predicted"],
    }
    rows = [
        {"series": series, "slot": slot, "popularity": popularity}
        for series, curve in curves.items()
        for slot, popularity in enumerate(curve, 1)
    ]
    chart = line_chart(
        rows, Axis("slot", "Unseen slot"), Axis("popularity", "One task's popularity"), "series"
    )
    title = "Figure 6: forecasts, with training stopped when the loss reaches a goal"
    study.figure("fig6", chart.properties(title=title, width=560), rows)
    errors = ([run["mse"] for run in runs] for runs in (strict, loose))
    return [lower_by_ratio("Fig. 6", "A lower goal gives a better forecast", "MSE", *errors)]


def _baselines(study: Study, seeds: range) -> list[Claim]:
    size = {"slots": 400, "steps": 200} if study.quick else {"slots": 2_000, "steps": 1_000}
    labels = [{"kind": kind, "seed": seed} for kind in DEMANDS for seed in seeds]
    results = study.run([Job(noma_cache_jobs.forecast_errors, size | label) for label in labels])
    runs: list[Row] = [
        label | {"forecast": name, "error": error}
        for label, errors in zip(labels, results, strict=True)
        for name, error in errors.items()
    ]
    rows = summarise(runs, ["kind", "forecast"], "error")
    error = Axis("error", "Squared error over last value's")
    panels = [
        bar_chart([row for row in rows if row["kind"] == kind], error, "forecast").properties(
            title=title, width=200
        )
        for kind, title in DEMANDS.items()
    ]
    study.figure("forecasts", alt.hconcat(*panels), rows)

    def errors(kind: str, name: str) -> list[float]:
        return [run["error"] for run in runs if (run["kind"], run["forecast"]) == (kind, name)]

    return [
        lower(
            "Remark 1",
            f"The LSTM beats {rival}: {DEMANDS[kind].lower()}",
            "MSE over last value's",
            errors(kind, "LSTM, BPTT"),
            errors(kind, rival),
        )
        for kind, rival in [
            ("walk", "last value"),
            ("counts", "smoothing"),
            ("seasonal", "smoothing"),
        ]
    ]
