import re
import shutil
import sys
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.ledger.options import Source, refuse_to_overwrite


class Kind(StrEnum):
    SHARED = "shared"
    JOINED = "joined"
    OFFLOADED = "offloaded"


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
    refuse_to_overwrite(out)
    slots = _slot_range(slot)

    from edgefed.market.messages import OUTCOME_NAMES
    from edgefed_ledger.deliveries.export import export_deliveries
    from edgefed_ledger.deliveries.reader import LiveReader
    from edgefed_ledger.reader import open_reader
    from edgefed_ledger.tables import Selection
    from edgefed_ledger.trades.export import export_trades

    selection = Selection(node or (), slots, [OUTCOME_NAMES.index(each) for each in kind or ()])
    with (
        open_reader(source) as reader,
        tempfile.TemporaryDirectory(prefix=".export-", dir=out and out.parent) as scratch,
    ):
        if max(selection.nodes, default=0) >= reader.genesis.nodes:
            raise InputError(f"--node must be from 0 to {reader.genesis.nodes - 1} in this run.")
        draft = Path(scratch).resolve() / f"trades{out.suffix if out else '.csv'}"
        if isinstance(reader, LiveReader):
            count = export_deliveries(reader, selection, draft, draft.parent)
        else:
            count = export_trades(reader, selection, draft, draft.parent)
        if out:
            draft.replace(out)
            typer.echo(f"Wrote {count:,} trades to {out}")
        else:
            with draft.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)


def _slot_range(text: str | None) -> range:
    if text is None:
        return range(sys.maxsize)
    match = re.fullmatch(r"\s*([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?\s*", text)
    if not match or not (slots := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise InputError(
            f"--slot takes one slot or a rising range, as in 12 or 0-99, not '{text}'."
        )
    return slots
