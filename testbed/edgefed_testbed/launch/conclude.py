"""Finishing a run's folder once the cloud is done: baselines, gains, the audit and the report."""

import time
from functools import partial
from typing import Any

from edgefed.base.errors import RunError
from edgefed.contracts import MICRO
from edgefed.gains import gains_from
from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch import BaselineSet
from edgefed_testbed.launch.baselines import load_alone_costs, load_baselines
from edgefed_testbed.launch.supervisor import Supervisor
from edgefed_testbed.report import write_report
from edgefed_testbed.user_code import run_apart


def conclude(
    world: World, run: RunFolder, baselines: BaselineSet, started_s: float
) -> dict[str, Any]:
    """Write summary.json and return it. Raises RunError if the audit fails.

    `started_s` is the run's start on the clock of `time.monotonic`.
    """
    summary = run.read_summary()
    summary["baselines"] = run_apart(
        world.scenario, partial(load_baselines, world, run, baselines, summary["absent_nodes"])
    )
    failure = _audit(world, run, summary) if run.genesis.exists() else None
    gains = gains_from(summary, load_alone_costs(world, run))
    summary["nodes"] = [node | gain for node, gain in zip(summary["nodes"], gains, strict=True)]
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

    with Supervisor(run) as supervisor:
        # These take as long as the audit, and a thread would only take turns with it.
        supervisor.start("alone", partial(load_alone_costs, world, run))
        try:
            audit = audit_run(run.path, world.contract)
        except RunError as error:
            summary["audit"] = {"verified": False, "error": str(error)}
            return error
        while supervisor.is_running("alone"):
            supervisor.watch(1)
    summary["audit"] = audit.as_json()
    # A node cannot report the rounds that it dropped out of; the ledger has them.
    summary["trades"] = audit.trades
    for node in summary["nodes"]:
        node["spent"] = int(audit.spent_micro[node["node"]]) / MICRO
        node["earned"] = int(audit.earned_micro[node["node"]]) / MICRO
    return None
