"""What a node's tasks cost once the market has placed them (docs/model.md, steps 5 and 6)."""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.contracts import MICRO
from edgefed.market.messages import COMPUTED, SHARED
from edgefed.scenario.costs import Costs


class TaskCosts(NamedTuple):
    delay_s: np.ndarray  # [row]
    energy_j: np.ndarray  # [row]
    cost: np.ndarray  # [row]
    late: np.ndarray  # [row], bool


def task_costs(
    outcomes: np.ndarray,  # OUTCOME [row]
    starts: np.ndarray,  # [replica + 1]
    cycles: np.ndarray,  # [row]
    cpu_weight: np.ndarray,  # [row], positive
    cpu_hz: float,
    costs: Costs,
) -> TaskCosts:
    """Eqs. 3 to 5 for computed tasks, and Eqs. 7, 8 and 10 for offloaded ones."""
    assert len(outcomes) == len(cycles) == len(cpu_weight) == starts[-1]
    delay_s, energy_j, cost = np.empty((3, len(outcomes)))
    _fill_in_costs(
        outcomes, starts, cycles, cpu_weight, cpu_hz, costs.compute_power_w, costs.transmit_power_w,
        costs.time_weight, costs.energy_weight, delay_s, energy_j, cost,
    )  # fmt: skip
    if costs.round_trip_s:
        waited_s = costs.round_trip_s * (outcomes["outcome"] >= SHARED)
        delay_s += waited_s
        cost += costs.time_weight * waited_s
    return TaskCosts(delay_s, energy_j, cost, costs.is_late(delay_s, energy_j))


@compiled
def _fill_in_costs(
    outcomes: np.ndarray,
    starts: np.ndarray,
    cycles: np.ndarray,
    cpu_weight: np.ndarray,
    cpu_hz: float,
    compute_power_w: float,
    transmit_power_w: float,
    time_weight: float,
    energy_weight: float,
    delay_s: np.ndarray,
    energy_j: np.ndarray,
    cost: np.ndarray,
) -> None:
    for replica in range(len(starts) - 1):
        all_weight = 0.0
        for i in range(starts[replica], starts[replica + 1]):
            if outcomes[i].outcome == COMPUTED:
                all_weight += cpu_weight[i]
        for i in range(starts[replica], starts[replica + 1]):
            if outcomes[i].outcome == COMPUTED:
                delay_s[i] = cycles[i] / (cpu_weight[i] / all_weight * cpu_hz)
                energy_j[i] = compute_power_w * delay_s[i]
            else:
                delay_s[i] = outcomes[i].transfer_s
                energy_j[i] = transmit_power_w * delay_s[i]
            price = outcomes[i].price / MICRO
            cost[i] = price + time_weight * delay_s[i] + energy_weight * energy_j[i]
