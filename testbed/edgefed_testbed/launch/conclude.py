"""Finishing a run's folder once the cloud is done: baselines, gains, the audit and the report."""

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from edgefed.base.errors import RunError
from edgefed.contracts import MICRO
from edgefed.gains import deviation_gains, gains_from
from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch import BaselineSet
from edgefed_testbed.launch.baselines import load_alone_costs, load_baselines, load_honest_profits
from edgefed_testbed.launch.supervisor import Supervisor
from edgefed_testbed.report import write_report
from edgefed_testbed.user_code import run_apart

if TYPE_CHECKING:
    from edgefed_ledger.trades.findings import Audit


def conclude(
    world: World, run: RunFolder, baselines: BaselineSet, started_s: float
) -> dict[str, Any]:
    """Write summary.json and return it. Raises RunError if the audit fails.

    `started_s` is the run's start on the clock of `time.monotonic`.
    """
    summary = run.read_summary()
    measure = partial(load_baselines, world, run, baselines, summary["absent_nodes"])
    summary["baselines"] = run_apart(world.scenario, measure)
    failure = None
    if run.genesis.exists():
        with Supervisor(run) as supervisor:
            # This takes as long as the audit, and a thread would only take turns with it.
            supervisor.start("alone", partial(load_alone_costs, world, run))
            failure = _audit(world, run, summary)
            while supervisor.is_running("alone"):
                supervisor.watch(1)
    gains = gains_from(summary, load_alone_costs(world, run))
    deviations = deviation_gains(summary, load_honest_profits(world, run))
    for node, gain in zip(summary["nodes"], gains, strict=True):
        node |= gain | ({"deviation_gain": deviations[node["node"]]} if deviations else {})
    deployed = run.wall_time.exists()
    wall_s = float(run.wall_time.read_text()) if deployed else time.monotonic() - started_s
    summary.setdefault("wall_s", round(wall_s, 2))
    run.write_summary(summary)
    write_report(run.path)
    if failure:
        raise failure
    return summary


def _audit(world: World, run: RunFolder, summary: dict[str, Any]) -> RunError | None:
    """Put the audit's verdict in the summary. Returns its failure, if any."""
    from edgefed_ledger.audit import audit_run  # inline runs need none of it

    try:
        audit = audit_run(run.path, world.contract)
        _reconcile(run, summary, audit)
    except RunError as error:
        summary["audit"] = {"verified": False, "error": str(error)}
        return error
    summary["audit"] = audit.as_json()
    return None


def _reconcile(run: RunFolder, summary: dict[str, Any], audit: "Audit") -> None:
    """Raise unless the ledger is whole, and holds the money that the summary reports."""
    # Under 0.2.0 the nodes reported their own totals, which lack the rounds they dropped out of.
    self_reported = run.self_reported.exists() or not run.evaluation.exists()
    if not (audit.whole or self_reported):
        raise RunError(f"The audit failed: {run.ledger} has no closing entry, so its end is lost.")
    counts = {"trades": audit.trades - audit.void_trades, "void_trades": audit.void_trades}
    audited: list[tuple[str, dict, dict]] = [("the run", summary, counts)]
    for row in summary["nodes"]:
        spent, earned = audit.spent_micro[row["node"]], audit.earned_micro[row["node"]]
        money = {"spent": int(spent) / MICRO, "earned": int(earned) / MICRO}
        audited.append((f"node {row['node']}", row, money))
    for owner, reported, figures in audited:
        for key, figure in figures.items():
            if self_reported:
                reported[key] = figure
            elif reported[key] != figure:
                raise RunError(
                    f"The audit failed: for '{key}' of {owner}, the ledger has {figure:,} "
                    f"and the cloud counted {reported[key]:,}."
                )
