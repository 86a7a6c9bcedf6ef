"""The tables that a run ends with."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed_testbed.headline import (
    CLAIRVOYANT,
    UNFEDERATED,
    UNTRAINED,
    comparable,
    counted,
    standings,
    warnings,
)
from edgefed_testbed.report import REPORT_FILE

MAX_NODE_ROWS = 16
_NODE_COLUMNS = {
    "Weight": "weight",
    "Cost": "cost",
    "Income": "income",
    "Profit": "profit",
    "Net gain": "net_gain",
    "Deviation": "deviation_gain",
}
_RATES = {
    "Own hits": "own_hit_rate",
    "Shared": "shared_rate",
    "Misses": "miss_rate",
    "Late": "late_rate",
}


def print_results(summary: dict[str, Any], scenario: Scenario, run: RunFolder) -> None:
    console = Console(highlight=False, markup=False)
    console.print(_policy_table(summary))
    console.print(_node_table(summary["nodes"]))
    console.print(verdict(summary, scenario), style="bold", soft_wrap=True)
    if audit := summary.get("audit"):
        counts = (
            f"{audit['trades']:,} trades in {audit['slots']:,} slots, {audit['void_trades']:,} void"
        )
        console.print(f"Ledger verified: {counts}.", style="green")
    console.print(f"Finished in {summary['wall_s']:.0f} s. Results: {run.path}", soft_wrap=True)
    console.print(f"Open {run.path / REPORT_FILE} to see the run.", soft_wrap=True)


def verdict(summary: dict[str, Any], scenario: Scenario) -> str:
    """The run in a sentence, with all that qualifies it."""
    against = standings(summary["cost"], comparable(summary, summary["baselines"]))
    phrases = "; ".join(f"{standing} than {rival}" for rival, standing, _ in against)
    sentence = f"{summary['policy']} costs {summary['cost']:.4g}: {phrases}."
    return " ".join([sentence, *warnings(summary, scenario)])


def policy_rows(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The run's measures and then its baselines', the cheapest first, each under its title."""
    policy, baselines = summary["policy"], comparable(summary, summary["baselines"])
    titles = {
        UNTRAINED: f"{policy}, untrained",
        UNFEDERATED: f"{policy}, no federation",
        CLAIRVOYANT: "clairvoyant (sees ahead)",
    }
    titles[policy] = f"{policy} at every node"  # beside a run whose nodes differ
    return {policy: summary} | {titles.get(n, n): baselines[n] for n in reversed(baselines)}


def _table(title: str, *headings: str) -> Table:
    table = Table(
        title=title,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
    )
    table.add_column(headings[0])
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    return table


def _policy_table(summary: dict[str, Any]) -> Table:
    policy = summary["policy"]
    costs = {"Cost": "cost", "Income": "income"}
    if summary["device_cost"]:
        costs["Devices"] = "device_cost"
    title = "Per node and slot, on the same requests"
    if absent := summary["absent_nodes"]:
        title += f", without the {counted(len(absent), 'absent node')}"
    table = _table(title, "Policy", *costs, *_RATES)
    for name, measures in policy_rows(summary).items():
        table.add_row(
            name,
            *(f"{measures[key]:.3f}" for key in costs.values()),
            *(f"{measures[key]:.1%}" for key in _RATES.values()),
            style="bold" if name == policy else None,
        )
    return table


def _node_table(nodes: list[dict[str, Any]]) -> Table:
    columns = {heading: key for heading, key in _NODE_COLUMNS.items() if key in nodes[0]}
    if not any(node["weight"] for node in nodes):  # nothing was aggregated
        del columns["Weight"]
    table = _table("Nodes", "Node", *columns, "Spent", "Earned")
    table.caption = "Profit is income less cost. Net gain is over standing alone. "
    if "deviation_gain" in nodes[0]:
        table.caption += "Deviation is the gain over the same run with every node honest. "
    table.caption += "Spent and earned are credits in the whole run."
    table.caption_justify = "left"
    for node in nodes[:MAX_NODE_ROWS]:
        table.add_row(
            str(node["node"]),
            *(f"{node[key]:.3f}" for key in columns.values()),
            *(f"{node[key]:,.0f}" for key in ("spent", "earned")),
        )
    if len(nodes) > MAX_NODE_ROWS:
        table.caption += f" {len(nodes) - MAX_NODE_ROWS} more nodes are in summary.json."
    return table
