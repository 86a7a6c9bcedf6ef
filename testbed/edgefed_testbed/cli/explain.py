from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json


def explain(
    slot_file: Annotated[Path, typer.Argument(metavar="SLOT.json")], as_json: AsJson = False
) -> None:
    """Show who serves each task of one slot, and at what cost."""
    from edgefed.market.slotfile import read_slot

    slot = read_slot(slot_file)

    from rich import box, print
    from rich.table import Table

    from edgefed.market.explain import explain as explain_slot

    tasks = explain_slot(slot)
    if as_json:
        print_json({"tasks": tasks})
        return
    mean_cost = sum(task["cost"] for task in tasks) / len(slot.nodes)
    table = Table(
        title=f"Slot {slot.slot}", caption=f"Mean cost of a node: {mean_cost:.4f}", box=box.SIMPLE
    )
    for heading in ("Node", "Task", "Outcome", "Seller", "Price", "Delay s", "Energy J", "Cost"):
        table.add_column(heading, justify="left" if heading == "Outcome" else "right")
    for task, following in zip(tasks, [*tasks[1:], None], strict=False):
        table.add_row(
            str(task["node"]),
            str(task["task"]),
            task["outcome"] + (", late" if task["late"] else ""),
            "" if task["seller"] is None else str(task["seller"]),
            f"{task['price'] / 1e6:.6f}",
            *(f"{task[key]:.4f}" for key in ("delay_s", "energy_j", "cost")),
            end_section=following is not None and following["node"] != task["node"],
        )
    print(table)
