"""The access layer: the exact solver against SCIP and the learned model, and `edgefed solve`."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import edgefed
from edgefed.access import equivariant
from edgefed.access.branch_and_bound import solve_by_branch_and_bound
from edgefed.access.exact import solve_by_enumeration, solve_exactly
from edgefed.access.multitask.offloading import Devices, offloading_problem, sample_devices
from edgefed.scenario.access import Constants
from edgefed.tables.writer import columns_csv_text
from harness import best_seconds, report

MANY_GROUPS = 100_000


def draw(groups, size):
    return sample_devices(np.random.default_rng(size), groups, size)


def us_per_group(method, groups, size, repeats=3):
    problem = offloading_problem(draw(groups, size), Constants())
    method(problem[:1])
    return 1e6 * best_seconds(partial(method, problem), repeats) / groups


def against_branch_and_bound():
    for size in (2, 3, 4, 5):
        exact_us = us_per_group(solve_exactly, 50_000, size)
        scip_us = us_per_group(solve_by_branch_and_bound, 50, size, repeats=2)
        report(f"exact, {size} devices", exact_us, "µs/group")
        report(f"SCIP, {size} devices", scip_us, "µs/group")
        report(f"SCIP over exact, {size} devices", scip_us / exact_us, "×", at_least=1000)


def against_the_learned_model():
    overtaken = {}
    for size in (5, 6, 7, 8, 10, 16, 25, 32, 40, 48, 56, 64):
        learned_us = us_per_group(equivariant.predict, 20_000 // size, size)
        rivals = {"exact": us_per_group(solve_exactly, 20_000 // size, size)}
        if size <= 10:
            rivals["enumeration"] = us_per_group(solve_by_enumeration, 20_000 // size, size)
        for name, time_us in (rivals | {"learned": learned_us}).items():
            report(f"{name}, {size} devices", time_us, "µs/group")
            if learned_us < time_us:
                overtaken.setdefault(name, size)
    for name in ("enumeration", "exact"):
        report(f"the learned model overtakes {name} at", overtaken.get(name, np.inf), "devices")


def as_rows(devices):
    cells = np.reshape(devices, (len(devices), -1)).T.tolist()
    return [dict(zip(Devices._fields, row, strict=True)) for row in cells]


def as_columns(groups):
    columns = {name: field.ravel() for name, field in draw(groups, 4)._asdict().items()}
    return {"group": np.arange(groups).repeat(4)} | columns


def python_calls():
    for size, method in [(4, "auto"), (25, "auto"), (25, "learned"), (4, "scip")]:
        call = partial(edgefed.solve, as_rows(draw(1, size)), method=method)
        report(f"one call of solve, {size} devices, {method}", 1e6 * best_seconds(call, 30), "µs")
    seconds = best_seconds(partial(edgefed.solve, as_columns(MANY_GROUPS)), 3)
    report(f"solve on arrays, {MANY_GROUPS:,} groups of 4", seconds, "s")


def commands(folder):
    def seconds(*arguments):
        command = [Path(sys.executable).with_name("edgefed"), "solve", *arguments]
        return best_seconds(partial(subprocess.run, command, check=True, capture_output=True), 2)

    one, many = folder / "one.json", folder / "many.csv"
    one.write_text(json.dumps({"devices": as_rows(draw(1, 4))}))
    columns = {name: cells.tolist() for name, cells in as_columns(MANY_GROUPS).items()}
    many.write_text(columns_csv_text(columns))
    report("edgefed solve --json, one group", seconds(one, "--json"), "s")
    for form in ("--json", "--csv"):
        report(f"edgefed solve {form}, {MANY_GROUPS:,} groups of 4", seconds(many, form), "s")


if __name__ == "__main__":
    against_branch_and_bound()
    against_the_learned_model()
    python_calls()
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
