"""Finishing a live network's folder once its members have stopped, and printing what it saved."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from edgefed.base.errors import RunError
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_ledger.audit import audit_live_run
from edgefed_protocol.live.traffic import read_traffic
from edgefed_testbed.live.page import count_events, losses, node_rows, saving_sentence
from edgefed_testbed.live.simulation import SIMULATION_FILE, simulation_of
from edgefed_testbed.report import REPORT_FILE, write_report


def conclude_live(world: World, run: RunFolder) -> dict[str, Any]:
    """Audit the ledger, and write summary.json and the report. Raises RunError if the audit fails.

    The figures cover every start of the network in this folder.
    """
    traffic, failure = read_traffic(run.path), None
    try:
        audit = audit_live_run(run.path, world.contract).as_json()
    except RunError as error:
        audit, failure = {"verified": False, "error": str(error)}, error
    books = {account["node"]: account for account in audit.get("nodes", [])}
    summary = {
        "kind": "live",
        "policy": world.scenario.policy,
        **traffic.totals.measures(),
        "rounds": traffic.rounds,
        "absent_nodes": [node for node in range(world.nodes) if node not in traffic.nodes],
        "events": count_events(run),
        "nodes": [
            {"node": node, **own.totals.measures(), "cut_off": own.cut_off} | books.get(node, {})
            for node, own in sorted(traffic.nodes.items())
        ],
        "audit": audit,
    }
    if world.scenario.live.request_log:
        text = simulation_of(world.scenario, traffic).to_toml()
        write_atomically(run.path / SIMULATION_FILE, text.encode())
    run.write_summary(summary)
    write_report(run.path)
    if failure:
        raise failure
    return summary


def print_summary(summary: dict[str, Any], run: RunFolder) -> None:
    console, audit = Console(highlight=False, markup=False, soft_wrap=True), summary["audit"]
    headings, *rows = node_rows([*summary["nodes"], summary | {"node": "All"}])
    table = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    console.print(table, soft_wrap=False)
    console.print(saving_sentence(summary))
    for sentence in losses(summary):
        console.print(sentence, style="yellow")
    paid = f"{audit['trades']:,} deliveries paid, {len(audit['disputes']):,} disputed"
    console.print(f"Ledger verified: {paid}.", style="green")
    console.print(f"Open {run.path / REPORT_FILE} to see the run.")
