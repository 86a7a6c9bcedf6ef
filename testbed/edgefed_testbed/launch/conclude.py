"""Finishing a run's folder once the cloud is done: baselines, gains, the audit and the report."""

from typing import Any

from edgefed.gains import net_gains

from edgefed.contracts import MICRO
from edgefed.model import load_model
from edgefed.runfolder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch.baselines import load_baselines


def conclude(world: World, run: RunFolder, wall_s: float) -> dict[str, Any]:
    """Complete summary.json and return it. Raises RunError if the audit fails."""
    summary = run.read_summary()
    summary["baselines"] = load_baselines(world, run)
    gains = net_gains(world, summary, load_model(run.model)[0])
    summary["nodes"] = [node | gain for node, gain in zip(summary["nodes"], gains, strict=True)]
    if run.ledger.exists():
        _add_audit(summary, world, run)
    summary["wall_s"] = round(wall_s, 2)
    run.write_summary(summary)
    return summary


def _add_audit(summary: dict[str, Any], world: World, run: RunFolder) -> None:
    from edgefed_ledger.audit import audit_run  # inline runs need none of it

    audit = audit_run(run.path, world.contract)
    summary["audit"] = audit.as_json()
    # A node cannot report the rounds that it dropped out of; the ledger has them.
    summary["trades"] = audit.trades
    for node in summary["nodes"]:
        node["spent"] = int(audit.spent_micro[node["node"]]) / MICRO
        node["earned"] = int(audit.earned_micro[node["node"]]) / MICRO
