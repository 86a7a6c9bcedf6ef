"""The commands that write and check the receipt for one trade."""

from pathlib import Path
from typing import Annotated, Any

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.ledger.options import Source, refuse_to_overwrite
from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json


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
    from edgefed.base.storage import write_atomically
    from edgefed_ledger.reader import open_reader
    from edgefed_ledger.receipts import check_receipt, make_receipt

    with open_reader(source) as reader:
        receipt = make_receipt(reader, slot, trade).encode()
    proven = check_receipt(receipt, reader.genesis)
    out = out or Path(f"receipt-{proven['slot']}-{trade}.json")
    refuse_to_overwrite(out)
    write_atomically(out, receipt)
    if as_json:
        print_json(proven | {"receipt": str(out)})
    else:
        typer.echo(f"{_describe(proven)}\nWrote {len(receipt):,} bytes to {out}")


def check(
    receipt: Annotated[Path, typer.Argument(metavar="RECEIPT", help="A file from `prove`.")],
    genesis: Annotated[Path, typer.Option(help="The run's genesis.json, with its public keys.")],
    as_json: AsJson = False,
) -> None:
    """Verify a receipt without the ledger."""
    from edgefed_ledger.log.receipts import MAX_RECEIPT_BYTES
    from edgefed_ledger.receipts import check_receipt
    from edgefed_protocol.log.genesis import load_any_genesis

    if not receipt.is_file() or receipt.stat().st_size > MAX_RECEIPT_BYTES:
        raise InputError(f"{receipt} is not a receipt. `edgefed ledger prove` writes one.")
    proven = check_receipt(receipt.read_bytes(), load_any_genesis(genesis))
    if as_json:
        print_json(proven)
    else:
        typer.echo(f"The receipt is genuine.\n{_describe(proven)}")


def _describe(trade: dict[str, Any]) -> str:
    if trade["void_cause"]:
        status = f"Void and unpaid: {trade['void_cause']}."
    elif trade["paid"]:
        status = "Paid."
    else:
        status = "Recorded, but the receipt does not show that its round can no longer be reversed."
    cosigners = ", ".join(map(str, trade["cosigners"]))
    if "statement" in trade:
        where = f"Slot {trade['slot']}, statement {trade['statement']}"
    else:
        where = (
            f"Slot {trade['slot']} ({trade['phase']}, attempt {trade['attempt']}), "
            f"replica {trade['replica']}"
        )
    return (
        f"{where}: node {trade['buyer']} bought task {trade['task']}, {trade['kind']}, "
        f"from node {trade['seller']} for {trade['price_micro']:,} micro-credits. {status}\n"
        + (f"Cosigned by nodes {cosigners}." if cosigners else "Signed by the ledger alone.")
    )
