"""Finishing a run's folder once the cloud is done: baselines, gains, the audit and the report."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from edgefed.contracts import MICRO
from edgefed.errors import RunError
from edgefed.gains import net_gains
from edgefed.model import load_model
from edgefed.runfolder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch.baselines import load_baselines
from edgefed_testbed.report import write_report

if TYPE_CHECKING:
    from edgefed_ledger.findings import Audit


def conclude(world: World, run: RunFolder, started_s: float) -> dict[str, Any]:
    """Complete summary.json and return it. Raises RunError if the audit fails.

    `started_s` is the run's start on the clock of `time.monotonic`.
    """
    summary = run.read_summary()
    try:
        # Much of an audit is checking signatures, which leaves the interpreter free.
        with ThreadPoolExecutor(1) as pool:
            auditing = pool.submit(_audit, world, run) if run.genesis.exists() else None
            summary["baselines"] = load_baselines(world, run)
            gains = net_gains(world, summary, load_model(run.model)[0])
        summary["nodes"] = [node | gain for node, gain in zip(summary["nodes"], gains, strict=True)]
        if auditing:
            _add_audit(summary, auditing.result())
    except RunError as error:
        _publish(run, summary | {"audit": {"verified": False, "error": str(error)}})
        raise
    summary.setdefault("wall_s", round(time.monotonic() - started_s, 2))
    _publish(run, summary)
    return summary


def _audit(world: World, run: RunFolder) -> "Audit":
    from edgefed_ledger.audit import audit_run  # inline runs need none of it

    return audit_run(run.path, world.contract)


def _add_audit(summary: dict[str, Any], audit: "Audit") -> None:
    summary["audit"] = audit.as_json()
    # A node cannot report the rounds that it dropped out of; the ledger has them.
    summary["trades"] = audit.trades
    for node in summary["nodes"]:
        node["spent"] = int(audit.spent_micro[node["node"]]) / MICRO
        node["earned"] = int(audit.earned_micro[node["node"]]) / MICRO


def _publish(run: RunFolder, summary: dict[str, Any]) -> None:
    run.write_summary(summary)
    write_report(run.path)
