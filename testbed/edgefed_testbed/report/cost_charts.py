"""Charts of a run's cost beside its baselines'."""

import numpy as np

from edgefed_testbed.report import marks
from edgefed_testbed.report.page import Spec
from edgefed_testbed.report.records import Run, mean, spans
from edgefed_testbed.theme import BLUE

# A far dearer policy would flatten the rest, so past this its bar is cut short and left pale.
LONGEST_OVER_CHEAPEST = 12


def mean_training_costs(run: Run) -> np.ndarray:
    """[round], over the evaluated nodes. It is NaN for a round that lacks one of them."""
    absent = run.summary.get("absent_nodes", [])
    return np.delete(run.training("cost"), absent, axis=1).mean(axis=1)


def learning_curve(run: Run) -> tuple[Spec, str]:
    own, costs = f"{run.scenario.policy}, training", mean_training_costs(run)
    rows = [
        {"round": span.stop, "cost": float(mean(costs[span])), "policy": own}
        for span in spans(len(costs))
        if np.isfinite(costs[span]).any()
    ]
    levels = [{"policy": name, "cost": cost} for name, cost in run.baseline_costs.items()]
    return marks.learning_chart(
        rows, levels, [own, *run.baseline_costs], run.scenario.training.rounds
    )


def cost_bars(run: Run) -> Spec:
    policy, baselines = run.scenario.policy, run.baseline_costs
    costs = sorted([(run.summary["cost"], policy), *((c, name) for name, c in baselines.items())])
    limit = max(LONGEST_OVER_CHEAPEST * costs[0][0], run.summary["cost"])
    longest = max(cost for cost, _ in costs if cost <= limit)
    rows = [
        {"policy": name, "cost": cost, "drawn": min(cost, 1.15 * longest)}
        | {"colour": BLUE if name == policy else "#dfe3e8" if cost > longest else "#aab2bd"}
        for cost, name in costs
    ]
    scale = {"domain": [0, 1.4 * longest or 1]}
    place = {
        "x": marks.quantity("drawn", scale=scale, axis=None),
        "y": marks.name_axis("policy", (name for _, name in costs)),
    }
    label = marks.quantity("cost", format=".4~r")
    return marks.chart(
        rows,
        marks.layer("bar", **place, color={"field": "colour", "scale": None}),
        marks.layer("text", {"align": "left", "dx": 5}, **place, text=label),
        height=min(44 * len(rows), marks.HEIGHT + 30),
    )
