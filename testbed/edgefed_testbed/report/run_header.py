"""The top of a run's page: what ran, how far it is, and its main figures."""

from pathlib import Path

import numpy as np

from edgefed_testbed.headline import counted, standings, warnings
from edgefed_testbed.report.page import Tile, Tone
from edgefed_testbed.report.records import Run, mean
from edgefed_testbed.theme import COST_TITLE


def subtitle(run: Run) -> str:
    scenario = run.scenario
    demand = f"{scenario.tasks.kinds:,} task kinds"
    if scenario.trace.path:
        demand = f"{scenario.tasks.kinds:,} objects from {Path(scenario.trace.path).name}"
    facts = [run.name, demand, f"seed {scenario.seed}"]
    if rounds := scenario.training.rounds:
        facts.append(f"{rounds:,} rounds with {scenario.training.aggregation} aggregation")
    return " · ".join(facts)


def status(run: Run) -> str:
    rounds = run.scenario.training.rounds
    if run.summary:
        return "finished"
    if run.events and run.events[-1]["event"] == "run failed":
        return f"failed after {counted(run.rounds_done, 'round')}"
    if run.rounds_done >= rounds:
        return "evaluation not finished"
    return f"{run.rounds_done:,} of {rounds:,} rounds done"


def run_warnings(run: Run) -> list[str]:
    if not run.summary:
        missed = run.missed_rounds
        return [f"So far: {counted(missed, 'round')} missed by nodes."] if missed else []
    return warnings(run.summary, run.scenario)


def tiles(run: Run) -> list[Tile]:
    if not (run.summary or run.rounds_done):
        return []
    latest = run.summary or {name: mean(values[-1]) for name, values in run.metrics.items()}
    when = "in the evaluation" if run.summary else f"in round {run.rounds_done}"
    present = (
        len(run.summary["nodes"]) if run.summary else np.isfinite(run.metrics["cost"][-1]).sum()
    )
    if present < run.nodes:
        when += f", on only {present} of {run.nodes} nodes"
    shown = [Tile(COST_TITLE, f"{latest['cost']:.4g}", when)]
    for rival, how, cost in standings(latest["cost"], run.baselines) if run.summary else ():
        tone: Tone = "bad" if how.endswith("worse") else "plain"
        shown.append(Tile(f"Against {rival}", how, f"which costs {cost:.4g}", tone))
    if latest["device_cost"]:
        shown.append(Tile("Device cost", f"{latest['device_cost']:.4g}", "per node and slot"))
    own, shared = latest["own_hit_rate"], latest["shared_rate"]
    trades = run.summary.get("trades", int(np.nansum(run.metrics["trades"])))
    shown += [
        Tile("Served from a cache", f"{own + shared:.1%}", f"{own:.0%} own, {shared:.0%} shared"),
        Tile("Late", f"{latest['late_rate']:.1%}", "of requested kinds"),
        Tile("Trades", f"{trades:,}", "in the whole run"),
    ]
    if run.audit.get("verified"):
        shown.append(Tile("Audit", "passed", "of the ledger", "good"))
    elif run.audit:
        shown.append(Tile("Audit", "failed", "of the ledger", "bad"))
    if "wall_s" in run.summary:
        events = counted(len(run.events), "event") if run.events else "no failures"
        shown.append(Tile("Wall time", f"{run.summary['wall_s']:,.1f} s", events))
    return shown
