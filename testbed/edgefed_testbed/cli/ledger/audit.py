"""The commands that replay the whole ledger."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgefed.base.errors import RunError
from edgefed_testbed.cli.ledger.options import Source
from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from edgefed_ledger.deliveries.audit import LiveAudit
    from edgefed_ledger.findings import Findings
    from edgefed_ledger.trades.findings import Audit

_MONEY = ["spent", "earned", "balance"]
_GAINS = ["cost", "income", "alone_cost", "net_gain"]
_LONG_AUDIT_ENTRIES = 5_000
_CLOSED = "closed, so this is the whole ledger"
_NOT_CLOSED = (
    "not closed, so this may not be the whole ledger: its run is unfinished, it is an early "
    "copy, or edgefed 0.2.0 made it"
)

ContractName = Annotated[
    str | None,
    typer.Option(metavar="MODULE:CLASS", help="The run's contract, if it is not built in."),
]


def verify(
    source: Source,
    contract: ContractName = None,
    genesis: Annotated[
        Path | None, typer.Option(help="Your own copy of genesis.json. By default, the folder's.")
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        typer.Option(help="A checkpoint that a node kept, besides the folder's. May be repeated."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Replay the ledger: every hash, signature, price and balance."""
    try:
        audit = _audit(source, contract, genesis, tuple(checkpoint or ()))
    except RunError as error:
        if as_json:
            print_json({"verified": False, "error": str(error)})
        raise
    if as_json:
        print_json(audit.as_json())
        return

    from edgefed_ledger.deliveries.audit import LiveAudit

    verdict, *details = _live_lines(audit) if isinstance(audit, LiveAudit) else _run_lines(audit)
    terms = [("Ledger", audit.ledger_id), ("Contract", audit.contract)]
    for label, text in [verdict, *terms, *details, ("Witnesses", _witnesses(audit))]:
        typer.echo(f"{label:<11}{text}")


def balances(source: Source, contract: ContractName = None, as_json: AsJson = False) -> None:
    """Show each node's audited money, and what it gains against standing alone."""
    from edgefed_ledger.trades.findings import Audit

    audit = _audit(source, contract)
    simulated = isinstance(audit, Audit)
    gains = _gains(source) if simulated else {}
    nodes = [row | gains.get(row["node"], {}) for row in audit.as_json()["nodes"]]
    if as_json:
        found = {"whole": audit.whole, "nodes": nodes}
        if isinstance(audit, Audit):
            found["balances_micro"] = {phase: own.tolist() for phase, own in audit.balances.items()}
        print_json(found)
        return
    tables = {"Credits, over all slots and replicas" if simulated else "Credits": _MONEY}
    tables["Trades"] = list(audit.counts)
    if gains:
        tables["Credits a slot, in the evaluation"] = _GAINS
    for title, keys in tables.items():
        headings = [key.replace("_", " ").capitalize() for key in ("node", *keys)]
        rows = ([str(row["node"]), *(_cell(row.get(key)) for key in keys)] for row in nodes)
        print_table(headings, *rows, title=title)
        print()
    if simulated and not audit.whole:
        typer.echo(f"The ledger is {_NOT_CLOSED}.")


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.3f}"


def _audit(
    source: Path, contract: str | None, genesis: Path | None = None, kept: tuple[Path, ...] = ()
) -> "Audit | LiveAudit":
    from rich.console import Console
    from rich.progress import Progress

    from edgefed_ledger.audit import audit_ledger

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task, tenths_shown = bar.add_task("Verifying", total=None), 0

        def show(done: int, total: int) -> None:
            nonlocal tenths_shown
            bar.update(task, completed=done, total=total)
            # A log cannot redraw a bar, so a long audit leaves it a few lines instead.
            if bar.disable and total >= _LONG_AUDIT_ENTRIES and 10 * done // total > tenths_shown:
                tenths_shown += 1
                typer.echo(f"Checked {done:,} of {total:,} entries", err=True)

        return audit_ledger(source, contract, genesis_file=genesis, kept_files=kept, progress=show)


def _run_lines(audit: "Audit") -> list[tuple[str, str]]:
    so_far = "" if audit.whole else ", as far as this file goes"
    lines = [
        ("Verified", f"{audit.trades:,} trades in {audit.slots:,} slots{so_far}"),
        ("Void", f"{audit.void_trades:,}"),
        *(("", f"{count:,}: {cause}") for cause, count in audit.void_causes.items()),
        *_by_node("Unpaid", audit.counts["unpaid_purchases"], "purchases that it did not sign for"),
        *_by_node("Failed", audit.counts["failed_sales"], "sales that it did not sign for"),
        ("Reversed", f"{audit.reversed_trades:,} more trades, in {audit.reversed_slots:,} slots"),
    ]
    for label, (name, traffic) in zip(("Consensus", ""), audit.consensus.items(), strict=True):
        sent = f"{traffic.records:,} records in {traffic.messages:,} messages"
        lines.append((label, f"to {name}: {sent}, {traffic.bytes:,} bytes"))
    return [*lines, ("End", _CLOSED if audit.whole else _NOT_CLOSED)]


def _by_node(label: str, counts: list[int], what: str) -> list[tuple[str, str]]:
    texts = [f"node {node}: {count:,} {what}" for node, count in enumerate(counts) if count]
    return [("" if index else label, text) for index, text in enumerate(texts)]


def _live_lines(audit: "LiveAudit") -> list[tuple[str, str]]:
    count = f"{audit.trades:,} deliveries in {audit.statements:,} statements"
    dispute = "node {accuser} computed another result than node {accused} signed, for task {task}"
    return [
        ("Verified", f"{count}, as far as this file goes"),
        ("Disputes", f"{len(audit.disputes):,}"),
        *(("", dispute.format(**each)) for each in audit.disputes),
        ("End", "open, since a live network can always carry on"),
    ]


def _witnesses(audit: "Findings") -> str:
    if not audit.witnesses:
        return "none, so a cut tail or a fork would not show. Give one with --checkpoint."
    agree = f"{audit.witnesses} kept by nodes, all of this history"
    if audit.unwitnessed_entries:
        return f"{agree}; the last {audit.unwitnessed_entries:,} entries are newer than any"
    return f"{agree}, to its end"


def _gains(source: Path) -> dict[int, dict[str, float]]:
    """From the summary, if the run has finished. Its scenario is not run: that could load code."""
    from edgefed.runs.folder import RunFolder

    try:
        rows = RunFolder(source).read_summary()["nodes"]
        return {int(row["node"]): {key: float(row[key]) for key in _GAINS} for row in rows}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
