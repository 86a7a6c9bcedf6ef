"""What `bicc` knows about a task: one row of numbers that means the same in every scenario."""

from typing import Any

import numpy as np

from edgefed.compiled import compiled
from edgefed.policies.averages import Averages
from edgefed.policy import Site, View

OWN_STEP_FLOORS = (0.004, 0.02, 0.08, 0.3)
NEARBY_STEP_FLOORS = (0.004, 0.03, 0.2)
_RATES = len(OWN_STEP_FLOORS) + len(NEARBY_STEP_FLOORS)
FEATURES = _RATES + 13


class Features:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._own = Averages(site.keys, OWN_STEP_FLOORS)
        self._nearby = Averages(site.keys, NEARBY_STEP_FLOORS)
        catalogue, costs = site.catalogue, site.scenario.costs
        sizes = [
            catalogue.result_bits / 4e5,
            catalogue.cycles * costs.per_computing_s / site.cpu_hz / 0.16,
            catalogue.input_bits / 4e7,
        ]
        self._log_sizes = np.log(np.stack(sizes, axis=1) + 1e-6).astype(np.float32)

    def of(self, view: View, split: np.ndarray) -> np.ndarray:
        own = self._own.add(view.key, view.requests)
        rates = np.concatenate([own, self._nearby.read(view.key)], axis=1)
        rates += np.float32(0.3 * max(1 / self._own.slots, 0.004))
        return _rows(
            np.log(rates),
            self._log_sizes,
            view.starts,
            view.task,
            view.requests,
            view.copies,
            view.cached,
            view.miss,
            split,
        )

    def hear(self, nearby: np.ndarray) -> None:
        self._nearby.add(*_wanted(nearby, self._site.catalogue.kinds))

    def state_dict(self) -> dict[str, Any]:
        return {"own": self._own.state_dict(), "nearby": self._nearby.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._own.load_state_dict(state["own"])
        self._nearby.load_state_dict(state["nearby"])


@compiled
def _wanted(nearby: np.ndarray, kinds: int) -> tuple[np.ndarray, np.ndarray]:
    keys, wanted, count = np.empty(len(nearby), np.int64), np.empty(len(nearby), np.int64), 0
    for entry in nearby:
        keys[count], wanted[count] = entry.replica * kinds + entry.task, entry.wanted
        count += entry.wanted > 0
    return keys[:count], wanted[:count]


@compiled
def _rows(
    log_rates: np.ndarray,
    log_sizes: np.ndarray,
    starts: np.ndarray,
    task: np.ndarray,
    requests: np.ndarray,
    copies: np.ndarray,
    cached: np.ndarray,
    miss: np.ndarray,
    split: np.ndarray,
) -> np.ndarray:
    rows = np.empty((len(task), FEATURES), np.float32)
    for replica in range(len(starts) - 1):
        misses = np.log1p(miss[starts[replica] : starts[replica + 1]].sum())
        for i in range(starts[replica], starts[replica + 1]):
            row = rows[i]
            for j in range(_RATES):
                row[j] = 0.5 * (log_rates[i, j] + 1)
            for j in range(3):
                row[_RATES + j] = log_sizes[task[i], j]
            alone = copies[i] == 0
            row[_RATES + 3], row[_RATES + 4] = requests[i] > 0, cached[i]
            row[_RATES + 5], row[_RATES + 6] = alone, copies[i] == 1
            row[_RATES + 7], row[_RATES + 8] = alone and cached[i], miss[i]
            row[_RATES + 9], row[_RATES + 10] = split[i], 0.5 * misses
            row[_RATES + 11], row[_RATES + 12] = alone * row[0], alone * row[4]
    return rows
