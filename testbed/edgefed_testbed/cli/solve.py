"""``edgefed solve``: who offloads, and with what share of the server."""

import itertools
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson, Assignments
from edgefed_testbed.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from edgefed import Solution

SHOWN_DEVICES = 64


def solve(
    devices: Annotated[
        Path, typer.Argument(metavar="DEVICES", help="A table or a JSON file of devices.")
    ],
    assignments: Assignments = None,
    method: Annotated[str, typer.Option(help="auto, exact, learned or scip.")] = "auto",
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a CSV row for each device.")] = False,
) -> None:
    """Decide which devices of each NOMA group offload, and how they share the server."""
    from edgefed.access import solver
    from edgefed.base.settings import parse_assignment

    if as_json and as_csv:
        raise InputError("--json and --csv both fill standard output. Choose one.")
    changes = {
        key.removeprefix("constants."): value
        for key, value in map(parse_assignment, assignments or [])
    }
    method = str(changes.pop("method", method)).lower()
    solution = solver.solve(devices, changes, method=method, allow_infeasible=True)
    if unused := solution.table.unused:
        # A misspelt group or beta, or a constant given as a column, would change the answer.
        print(f"Columns not used: {', '.join(map(repr, unused)):.400}.", file=sys.stderr)
    if as_json:
        print_json(_document(solution))
    elif as_csv:
        from edgefed.tables.writer import columns_csv_text

        sys.stdout.buffer.write(columns_csv_text(_columns(solution)).encode())
    elif solution.feasible.any():
        _show(solution)
    # One hopeless group should not cost the user all the other answers.
    sys.stdout.flush()
    solution.require_feasible()


def _document(solution: "Solution") -> dict[str, Any]:
    """Each key lists the groups, or gives the one value if the input names no groups."""
    table, feasible = solution.table, solution.feasible.tolist()
    spans = list(itertools.pairwise([0, *table.sizes.cumsum().tolist()]))

    def by_group(values: list[Any]) -> list[Any]:
        return [values[a:b] if ok else None for (a, b), ok in zip(spans, feasible, strict=True)]

    document = {
        "offload": by_group(solution.offload[table.rows_by_group].astype(int).tolist()),
        "shares": by_group(solution.shares[table.rows_by_group].tolist()),
        "cost": solution.cost.tolist(),
        "method": solution.method.tolist(),
        "optimal": solution.optimal.tolist(),
        "feasible": feasible,
    }
    if table.names is None:
        return {key: values[0] for key, values in document.items()}
    return {"group": table.names} | document


def _columns(solution: "Solution", devices: int | None = None) -> dict[str, list[Any]]:
    """A row for each of the first devices, in input order. With no answer, cells are None."""
    import numpy as np

    table = solution.table
    group = table.group[:devices]
    feasible = solution.feasible[group]

    def answered(values: np.ndarray, otherwise: Any = None) -> list[Any]:
        return (values if feasible.all() else np.where(feasible, values, otherwise)).tolist()

    return {
        "group": np.array(table.names or [""], object)[group].tolist(),
        "device": (table.place_in_group[:devices] + 1).tolist(),
        "offload": answered(solution.offload[:devices].astype(int)),
        "share": answered(solution.shares[:devices]),
        "group_cost": answered(solution.cost[group]),
        "method": answered(solution.method[group], "infeasible"),
        "optimal": answered(solution.optimal[group].astype(int)),
    }


def _show(solution: "Solution") -> None:
    rows = [["Group", "Device", "Runs on", "Share", "Group cost"]]
    columns = _columns(solution, SHOWN_DEVICES).values()
    for group, device, offload, share, cost, *_ in zip(*columns, strict=True):
        cells = ["no answer", "", ""]
        if cost is not None:
            cells = ["server", f"{share:.4f}"] if offload else ["device", ""]
            cells.append(f"{cost:.6g}" if device == 1 else "")
        rows.append([str(group), str(device), *cells])
    print_table(*(row if solution.table.names else row[1:] for row in rows))
    print()
    if len(solution.offload) > SHOWN_DEVICES:
        print(f"The first {SHOWN_DEVICES} of {len(solution.offload):,}. --csv or --json gives all.")
    methods = Counter(solution.method[solution.feasible])
    print(f"Total cost: {solution.cost[solution.feasible].sum():.6g}")
    print("Groups by method: " + ", ".join(f"{name} {count:,}" for name, count in methods.items()))
    print(f"Proved optimal: {solution.optimal.sum():,} of {len(solution.cost):,}")
