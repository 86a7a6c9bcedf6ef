from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson
from edgefed_testbed.cli.terminal import print_json, print_table


def explain(
    slot_file: Annotated[Path, typer.Argument(metavar="SLOT.json")], as_json: AsJson = False
) -> None:
    """Show who serves each task of one slot, and at what cost."""
    from edgefed.market.slotfile import read_slot

    slot = read_slot(slot_file)

    from edgefed.market.explain import explain as explain_slot

    tasks = explain_slot(slot)
    if as_json:
        print_json({"tasks": tasks})
        return
    rows = [["Node", "Task", "Outcome", "Seller", "Price", "Delay s", "Energy J", "Cost"]]
    for task in tasks:
        outcome = task["outcome"] + (", late" if task["late"] else "")
        seller = "" if task["seller"] is None else str(task["seller"])
        price = f"{task['price'] / 1e6:.6f}"
        figures = (f"{task[key]:.4f}" for key in ("delay_s", "energy_j", "cost"))
        rows.append([str(task["node"]), str(task["task"]), outcome, seller, price, *figures])
    print_table(*rows, title=f"Slot {slot.slot}")
    print(f"\nMean cost of a node: {sum(task['cost'] for task in tasks) / len(slot.nodes):.4f}")
