"""Table II and Figure 3 of "Computation Offloading in Multi-Access Edge Computing Networks: A
Multi-Task Learning Approach", and the same measures for larger groups."""

from collections.abc import Sequence

import altair as alt
import numpy as np

from edgefed.access.branch_and_bound import load_scip
from edgefed_testbed.experiments import mtfnn_jobs
from edgefed_testbed.experiments.charts import Axis, line_chart
from edgefed_testbed.experiments.claims import Claim, close, higher, lower
from edgefed_testbed.experiments.intervals import Row, summarise
from edgefed_testbed.experiments.jobs import Job
from edgefed_testbed.experiments.study import Study

# Table II's accuracy in percent and share error, by the number of devices.
PUBLISHED = {2: (96, 0.016), 3: (89, 0.027), 4: (83, 0.029)}

SORTED, UNSORTED, SCIP = "MTFNN", "MTFNN, unsorted", "branch and bound"
FOR_SMALL_GROUPS, FOR_ANY_SIZE = [SCIP, "enumeration"], ["exact", "equivariant", "re-scored"]
METHODS = [SORTED, UNSORTED, *FOR_SMALL_GROUPS, *FOR_ANY_SIZE]
MEASURES = ["accuracy_percent", "share_mse", "regret_percent", "infeasible_percent", "time_us"]

DEVICES = Axis("devices", "Devices in a group")
ACCURACY = Axis("accuracy_percent", "Whole decision right (%)")
REGRET = Axis("regret_percent", "Cost above the optimum (%)")
TIME = Axis("time_us", "CPU time per group (µs)", log=True)


def reproduce(study: Study) -> list[Claim]:
    load_scip()  # fail now, not after the training
    plan = _plan(study.quick)
    results = study.run([job for _, job in plan])
    runs = [label | result for (label, _), result in zip(plan, results, strict=True)]

    by_measure = [summarise(runs, ["devices", "method"], measure) for measure in MEASURES]
    table = [
        {key: cells[0][key] for key in ("devices", "method")}
        | {measure: cell[measure] for measure, cell in zip(MEASURES, cells, strict=True)}
        for cells in zip(*by_measure, strict=True)
    ]
    study.table("table2", sorted(table, key=lambda row: row["devices"]))
    tabled = SORTED, UNSORTED, SCIP, "exact"
    small = [run for run in runs if run["devices"] <= 5 and run["method"] in tabled]
    _panels(study, "table2-chart", "Table II: accuracy and time", small, [ACCURACY, TIME])
    any_size = [run for run in runs if run["method"] in FOR_ANY_SIZE]
    _panels(study, "larger-groups", "One model for any size", any_size, [ACCURACY, REGRET, TIME])
    _figure_3(study, next(run for run in runs if (run["method"], run["devices"]) == (SORTED, 3)))
    return _claims(runs)


def _plan(quick: bool) -> list[tuple[Row, Job]]:
    plan: list[tuple[Row, Job]] = []
    sizes: Row
    options: Row
    for seed in range(2 if quick else 3):
        for devices in PUBLISHED if quick else mtfnn_jobs.SAMPLES:
            sizes = {"devices": devices, "seed": seed}
            for method in [SORTED] if quick or devices not in PUBLISHED else [SORTED, UNSORTED]:
                options = {"sort": method == SORTED, "steps": 3_000 if quick else 12_000}
                plan.append((sizes | {"method": method}, Job(mtfnn_jobs.network, sizes | options)))
        for devices in (2, 3, 4, 10) if quick else (2, 3, 4, 5, 6, 8, 10, 16, 25, 40, 64):
            sizes = {"devices": devices, "seed": seed}
            for method in FOR_SMALL_GROUPS + FOR_ANY_SIZE if devices <= 5 else FOR_ANY_SIZE:
                groups = 100 if method == SCIP else min(10_000, 100_000 // devices)
                options = {"name": method, "groups": groups // (10 if quick else 1)}
                plan.append((sizes | {"method": method}, Job(mtfnn_jobs.solver, sizes | options)))
    return plan


def _panels(study: Study, name: str, title: str, runs: Sequence[Row], axes: Sequence[Axis]) -> None:
    parts = [summarise(runs, ["devices", "method"], axis.field) for axis in axes]
    x = DEVICES._replace(log=max(run["devices"] for run in runs) > 10)
    panels = [
        line_chart(rows, x, axis, "method", METHODS).properties(width=300)
        for rows, axis in zip(parts, axes, strict=True)
    ]
    study.figure(name, alt.hconcat(*panels, title=title), [row for rows in parts for row in rows])


def _figure_3(study: Study, run: Row) -> None:
    rows = [
        {"device": device + 1, "sample": sample + 1, "series": series, "share": share}
        for series in ("optimal", "predicted")
        for (sample, device), share in np.ndenumerate(run["shares"][series])
    ]
    panels = [
        line_chart(
            [row for row in rows if row["device"] == device],
            Axis("sample", "Unseen group"),
            Axis("share", f"Device {device}'s share"),
            "series",
        ).properties(width=640, height=120)
        for device in (1, 2, 3)
    ]
    title = "Figure 3: the regression head's shares of the server, for three devices"
    study.figure("fig3", alt.vconcat(*panels, title=title), rows)


def _claims(runs: Sequence[Row]) -> list[Claim]:
    def of(method: str, measure: str, sizes: Sequence[int] = tuple(PUBLISHED)) -> np.ndarray:
        """For each seed, the mean over these sizes."""
        ours = [run for run in runs if run["method"] == method and run["devices"] in sizes]
        return np.array([row[measure] for row in summarise(ours, ["seed"], measure)])

    claims = []
    for size, (accuracy, error) in PUBLISHED.items():
        accurate = f"MTFNN is right {accuracy}% of the time for {size} devices"
        near = f"Its share error for {size} devices is {error}, to within a quarter"
        claims += [
            higher(
                "Table II", accurate, "accuracy %", of(SORTED, ACCURACY.field, [size]), accuracy
            ),
            close("Table II", near, "MSE", of(SORTED, "share_mse", [size]), error, 0.25),
        ]
    return [
        *claims,
        higher(
            "Sec. V-A",
            "MTFNN is more accurate than branch and bound",
            "accuracy %",
            *(of(method, ACCURACY.field) for method in (SORTED, SCIP)),
        ),
        lower(
            "Sec. V-A",
            "It takes under a thousandth of branch and bound's time",
            "share of that time",
            of(SORTED, TIME.field) / of(SCIP, TIME.field),
            0.001,
        ),
        lower(
            "Sec. V-A",
            "It is faster than exhaustive search",
            "µs",
            *(of(method, TIME.field) for method in (SORTED, "enumeration")),
        ),
        lower(
            "Sec. VII",
            "Its decisions cost less than branch and bound's",
            "regret %",
            *(of(method, REGRET.field) for method in (SORTED, SCIP)),
        ),
    ]
