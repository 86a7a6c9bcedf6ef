"""``edgefed ledger``: audit a run's ledger, read it, and prove one trade."""

import json
import os
import re
import shutil
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgefed.errors import InputError, RunError
from edgefed.runfiles import RunFiles
from edgefed_testbed.cli.options import AsJson

if TYPE_CHECKING:
    from edgefed_ledger.audit import Audit

ledger = typer.Typer(help="Audit a run's ledger, read it, or prove a trade.", no_args_is_help=True)

_MONEY = ["spent", "earned", "balance"]
_GAINS = ["cost", "income", "alone_cost", "net_gain"]
_LONG_AUDIT_ENTRIES = 5_000

Source = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder, or a ledger's file.")]
ContractName = Annotated[
    str | None,
    typer.Option(metavar="MODULE:CLASS", help="The run's contract, if it is not built in."),
]


class Kind(StrEnum):
    SHARED = "shared"
    JOINED = "joined"
    OFFLOADED = "offloaded"


@ledger.command()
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
            typer.echo(json.dumps({"verified": False, "error": str(error)}))
        raise
    if as_json:
        typer.echo(json.dumps(audit.as_json()))
        return
    lines = [
        ("Verified", f"{audit.trades:,} trades in {audit.slots:,} slots"),
        ("Ledger", audit.ledger_id),
        ("Contract", audit.contract),
        ("Void", f"{audit.void_trades:,}"),
        *(("", f"{count:,}: {cause}") for cause, count in audit.void_causes.items()),
        ("Reversed", f"{audit.reversed_trades:,} more trades, in {audit.reversed_slots:,} slots"),
    ]
    for label, (name, traffic) in zip(("Consensus", ""), audit.consensus.items(), strict=True):
        sent = f"{traffic.records:,} records in {traffic.messages:,} messages"
        lines.append((label, f"to {name}: {sent}, {traffic.bytes:,} bytes"))
    lines.append(("Witnesses", _witnesses(audit)))
    for label, text in lines:
        typer.echo(f"{label:<11}{text}")


@ledger.command()
def balances(source: Source, contract: ContractName = None, as_json: AsJson = False) -> None:
    """Show each node's audited money, and what it gains against standing alone."""
    from rich.console import Console
    from rich.table import Table

    audit = _audit(source, contract)
    gains = _gains(source)
    nodes = [row | gains.get(row["node"], {}) for row in audit.as_json()["nodes"]]
    if as_json:
        by_phase = {phase: each.tolist() for phase, each in audit.balances.items()}
        typer.echo(json.dumps({"nodes": nodes, "balances_micro": by_phase}))
        return
    tables = {"Credits, over all slots and replicas": _MONEY}
    if gains:
        tables["Credits a slot, in the evaluation"] = _GAINS
    for title, keys in tables.items():
        headings = [key.replace("_", " ").capitalize() for key in ("node", *keys)]
        table = Table(*headings, title=title, title_justify="left", box=None, min_width=len(title))
        for column in table.columns:
            column.justify = "right"
        for row in nodes:
            table.add_row(str(row["node"]), *(f"{row[k]:,.3f}" if k in row else "" for k in keys))
        Console().print(table, "")


@ledger.command()
def export(
    source: Source,
    out: Annotated[
        Path | None, typer.Option(help="A new .csv or .parquet file. By default, print CSV.")
    ] = None,
    node: Annotated[
        list[int] | None, typer.Option(min=0, help="Only its purchases and sales. May be repeated.")
    ] = None,
    slot: Annotated[
        str | None, typer.Option(metavar="N|FIRST-LAST", help="Only these slots.")
    ] = None,
    kind: Annotated[
        list[Kind] | None, typer.Option(case_sensitive=False, help="May be repeated.")
    ] = None,
) -> None:
    """Write the trades as a table, leaving out those that were reversed."""
    if out and out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"End the name {out} with .csv or .parquet, to choose its format.")
    _refuse_to_overwrite(out)
    slots = _slot_range(slot)

    from edgefed.slot import OUTCOME_NAMES
    from edgefed_ledger.export import Selection, export_trades
    from edgefed_ledger.reader import open_reader

    selection = Selection(node or (), slots, [OUTCOME_NAMES.index(each) for each in kind or ()])
    with (
        open_reader(source) as reader,
        tempfile.TemporaryDirectory(prefix=".export-", dir=out and out.parent) as scratch,
    ):
        if max(selection.nodes, default=0) >= reader.genesis.nodes:
            raise InputError(f"--node must be from 0 to {reader.genesis.nodes - 1} in this run.")
        draft = Path(scratch).resolve() / f"trades{out.suffix if out else '.csv'}"
        count = export_trades(reader, selection, draft, draft.parent)
        if out:
            draft.replace(out)
            typer.echo(f"Wrote {count:,} trades to {out}")
        else:
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


@ledger.command()
def prove(
    source: Source,
    slot: Annotated[
        int | None, typer.Option(min=0, help="By default, the first with a trade.")
    ] = None,
    trade: Annotated[int, typer.Option(min=0, help="Its number in the slot, as exported.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A new file. By default, receipt-SLOT-TRADE.json.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a receipt for one trade, which `check` verifies with only the public keys."""
    from edgefed.storage import write_atomically
    from edgefed_ledger.reader import open_reader
    from edgefed_ledger.receipts import check_receipt, make_receipt

    with open_reader(source) as reader:
        receipt = make_receipt(reader, slot, trade).encode()
    proven = check_receipt(receipt, reader.genesis)
    out = out or Path(f"receipt-{proven['slot']}-{trade}.json")
    _refuse_to_overwrite(out)
    write_atomically(out, receipt)
    if as_json:
        typer.echo(json.dumps(proven | {"receipt": str(out)}))
    else:
        typer.echo(f"{_describe(proven)}\nWrote {len(receipt):,} bytes to {out}")


@ledger.command()
def check(
    receipt: Annotated[Path, typer.Argument(metavar="RECEIPT", help="A file from `prove`.")],
    genesis: Annotated[Path, typer.Option(help="The run's genesis.json, with its public keys.")],
    as_json: AsJson = False,
) -> None:
    """Verify a receipt without the ledger."""
    from edgefed_ledger.receipts import MAX_RECEIPT_BYTES, check_receipt
    from edgefed_protocol.genesis import load_genesis

    if not receipt.is_file() or receipt.stat().st_size > MAX_RECEIPT_BYTES:
        raise InputError(f"{receipt} is not a receipt. `edgefed ledger prove` writes one.")
    terms = load_genesis(RunFiles(genesis).genesis if genesis.is_dir() else genesis)
    proven = check_receipt(receipt.read_bytes(), terms)
    typer.echo(json.dumps(proven) if as_json else f"The receipt is genuine.\n{_describe(proven)}")


def _audit(
    source: Path, contract: str | None, genesis: Path | None = None, kept: tuple[Path, ...] = ()
) -> "Audit":
    from rich.console import Console
    from rich.progress import Progress

    from edgefed_ledger.audit import audit_run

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

        return audit_run(source, contract, genesis_file=genesis, kept_files=kept, progress=show)


def _witnesses(audit: "Audit") -> str:
    if not audit.witnesses:
        return "none, so a cut tail or a fork would not show. Give one with --checkpoint."
    agree = f"{audit.witnesses} kept by nodes, all of this history"
    if audit.unwitnessed_entries:
        return f"{agree}; the last {audit.unwitnessed_entries:,} entries are newer than any"
    return f"{agree}, to its end"


def _gains(source: Path) -> dict[int, dict[str, float]]:
    """From the summary, if the run has finished. Its scenario is not run: that could load code."""
    from edgefed.runfolder import RunFolder

    try:
        rows = RunFolder(source).read_summary()["nodes"]
        return {int(row["node"]): {key: float(row[key]) for key in _GAINS} for row in rows}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def _slot_range(text: str | None) -> range:
    if text is None:
        return range(sys.maxsize)
    match = re.fullmatch(r"\s*([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?\s*", text)
    if not match or not (slots := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(
            f"--slot takes one slot or a rising range, as in 12 or 0-99, not '{text}'."
        )
    return slots


def _refuse_to_overwrite(path: Path | None) -> None:
    if path and os.path.lexists(path):
        raise InputError(f"{path} already exists. Choose another --out, or remove it.")
    if path and not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist. Make it first.")


def _describe(trade: dict[str, Any]) -> str:
    status = f"Void and unpaid: {trade['void_cause']}." if trade["void_cause"] else "Paid."
    cosigners = ", ".join(map(str, trade["cosigners"]))
    return (
        f"Slot {trade['slot']} ({trade['phase']}, attempt {trade['attempt']}), replica "
        f"{trade['replica']}: node {trade['buyer']} bought task {trade['task']}, {trade['kind']}, "
        f"from node {trade['seller']} for {trade['price_micro']:,} micro-credits. {status}\n"
        + (f"Cosigned by nodes {cosigners}." if cosigners else "Signed by the ledger alone.")
    )
