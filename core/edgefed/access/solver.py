"""Solving users' groups of devices: choosing the method, and saying why a group has no answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from edgefed.access import equivariant
from edgefed.access.branch_and_bound import solve_by_branch_and_bound
from edgefed.access.devices import DeviceSource, DeviceTable, load_devices
from edgefed.access.exact import solve_exactly
from edgefed.access.multitask.offloading import offloading_problem
from edgefed.access.problem import DEADLINE_S, LOCAL_COST, SERVER_S, Allocation, Problem
from edgefed.access.scoring import allocate, upload_times
from edgefed.base.errors import InputError
from edgefed.base.settings import suggest, validate
from edgefed.scenario.access import Constants, SolverMethod


@dataclass(frozen=True)
class Solution:
    """Devices are in input order, and groups in the order in which they first appear."""

    offload: np.ndarray  # bool [device]
    shares: np.ndarray  # [device], of the server
    cost: np.ndarray  # [group]; infinite where there is no answer
    method: np.ndarray  # [group]: exact, truncated (a search cut short), learned, scip or fallback
    optimal: np.ndarray  # bool [group]: whether an exact search proved that nothing is cheaper
    table: DeviceTable
    constants: Constants

    @property
    def feasible(self) -> np.ndarray:  # bool [group]
        return np.isfinite(self.cost)

    def require_feasible(self) -> None:
        """Raise an InputError that explains the first group with no answer, if there is one."""
        failed = np.flatnonzero(~self.feasible)
        if len(failed):
            more = f" {len(failed) - 1:,} more groups have no answer." * (len(failed) > 1)
            raise InputError(self.explain(failed[0]) + more)

    def explain(self, group: int) -> str:
        """Why a group has no answer."""
        table, rows = self.table, self.table.rows_of(np.array([group]))
        problem = offloading_problem(table.devices.take(rows), self.constants)
        terms, rows = problem.terms[0], rows[0]
        stuck = np.isinf(terms[:, LOCAL_COST])
        for device in np.flatnonzero(stuck):
            row, alone = rows[device], np.arange(len(rows)) == device
            local_s = table.devices.cycles[row] / table.devices.local_hz[row]
            remote_s = upload_times(terms, problem.uplink, alone)[device] + terms[device, SERVER_S]
            if remote_s > terms[device, DEADLINE_S]:
                remote = f"{remote_s:.3g} s with the server to itself"
                if np.isinf(remote_s):
                    remote = "its signal is too weak to send"
                return (
                    f"{table.place(rows[alone])}: the deadline of {terms[device, DEADLINE_S]:g} s "
                    f"is impossible. The task takes {local_s:.3g} s on the device, and "
                    f"{remote}. Raise deadline_s."
                )
        return (
            f"{table.place(rows[stuck])}: these devices are too slow for their deadlines, so all "
            "must offload, but together they cannot finish in time on one band and one server. "
            "Raise a deadline_s, or raise server_hz or bandwidth_hz."
        )


def solve(
    devices: DeviceSource,
    constants: Mapping[str, Any] | None = None,
    *,
    method: str = "auto",
    allow_infeasible: bool = False,
) -> Solution:
    """Decide who offloads, and how the server is shared, in each group of devices.

    `devices` is a table's or JSON file's path, a list of dicts, or columns by name. `constants`
    override the file's and the defaults. A group that no decision can serve raises an InputError,
    or with `allow_infeasible` is marked in `Solution.feasible`.
    """
    if method not in get_args(SolverMethod):
        raise InputError(
            f"There is no method '{method}'.{suggest(method, get_args(SolverMethod))} "
            f"Choose from {', '.join(get_args(SolverMethod))}."
        )
    table, shared = load_devices(devices)
    if constants:
        given = validate(Constants, dict(constants), "constants")
        shared = shared.model_copy(update=given.model_dump(exclude_unset=True))

    count, groups = len(table.devices.cycles), len(table.sizes)
    solution = Solution(
        np.empty(count, bool),
        np.empty(count),
        np.empty(groups),
        np.empty(groups, object),
        np.empty(groups, bool),
        table,
        shared,
    )
    for size in np.flatnonzero(np.bincount(table.sizes)):
        alike = np.flatnonzero(table.sizes == size)
        rows = table.rows_of(alike)
        problem = offloading_problem(table.devices.take(rows), shared)
        best, solution.method[alike], solution.optimal[alike] = solve_problem(problem, method)
        solution.offload[rows], solution.shares[rows], solution.cost[alike] = best
    if not allow_infeasible:
        solution.require_feasible()
    return solution


def solve_problem(problem: Problem, method: str) -> tuple[Allocation, np.ndarray, np.ndarray]:
    """The answers, the method behind each, and which are proved optimal."""
    groups, _ = problem.shape
    names = np.empty(groups, object)
    names[:] = "exact" if method == "auto" else method
    proved = np.zeros(groups, bool)
    if method == "learned":
        best = equivariant.predict(problem)
    elif method == "scip":
        # Shares are recomputed, since SCIP's may overrun a deadline by its tolerance.
        best = allocate(problem, solve_by_branch_and_bound(problem).offload)
    else:
        best, proved = solve_exactly(problem)
        names[~proved] = "truncated"

    def adopt(rows: np.ndarray, other: Allocation, name: str) -> None:
        cheaper = other.cost < best.cost[rows]
        names[rows[cheaper]] = name
        for ours, theirs in zip(best, other, strict=True):
            ours[rows[cheaper]] = theirs[cheaper]

    rows = np.flatnonzero(~proved)
    if len(rows) and method == "auto":
        adopt(rows, equivariant.predict(problem[rows]), "learned")
    if len(rows):
        # Offload only the devices that cannot work alone. If that fails, so does every decision.
        forced = np.isinf(problem.terms[rows, :, LOCAL_COST])
        adopt(rows, allocate(problem[rows], forced), "fallback")
    return best, names, proved & np.isfinite(best.cost)
