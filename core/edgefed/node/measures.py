"""Counting what happened to a node, and turning counts into the reported measures."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from edgefed.contracts import MICRO
from edgefed.market.messages import HIT, OUTCOME_NAMES, SHARED, join_rows
from edgefed.scenario.costs import Costs

_BY_OUTCOME = (len(OUTCOME_NAMES),)

# Every field is a float, so that rows can be added as vectors. Counts stay exact below 2**53.
SUMS = np.dtype(
    [
        ("node_slots", "<f8"),
        ("effort", "<f8"),  # the cost of time and energy: all of a cost but the prices
        ("spent_micro", "<f8"),  # this and the next are added by the cloud, from paid trades
        ("earned_micro", "<f8"),
        ("device_cost", "<f8"),
        ("reward", "<f8"),
        ("late", "<f8"),
        ("energy_j", "<f8"),
        ("kinds", "<f8", _BY_OUTCOME),  # a task counts once a slot, however many users asked
        ("requests", "<f8", _BY_OUTCOME),
        ("result_bits", "<f8", _BY_OUTCOME),  # of every request
    ]
)
_WIDTH = SUMS.itemsize // 8

# How many requests waited about DELAY_STEP ** level seconds. Those with no delay are not listed.
DELAYS = np.dtype([("span", "<i4"), ("level", "<i4"), ("requests", "<f8")])
DELAY_STEP = 1.01
PERCENTILES = (50, 95, 99)


@dataclass
class Tally:
    """Sums for each span of a round, over all replicas, for one node or several."""

    sums: np.ndarray = field(default_factory=lambda: np.zeros(1, SUMS))
    delays: np.ndarray = field(default_factory=lambda: np.empty(0, DELAYS))

    def since(self, first_span: int) -> "Tally":
        """One span that stands for this one and all later ones."""
        delays = self.delays[self.delays["span"] >= first_span]
        delays["span"] = 0
        return Tally(_as_floats(self.sums)[first_span:].sum(axis=0).view(SUMS), delays)

    @property
    def requested(self) -> int:
        return int(self.sums["kinds"][:, HIT:].sum())

    @property
    def contribution(self) -> float:
        """The average cumulative reward of Eqs. 28 and 29."""
        return float(self.sums["reward"].sum()) / self.requested if self.requested else 0.0

    def measures(self) -> dict[str, float]:
        """The first span's costs per node and slot, and rates as shares of the requested kinds."""
        return {name: float(values[0]) for name, values in self._measures().items()}

    def details(self) -> dict[str, float]:
        """The first span's energy per node and slot, and its measures by request."""
        return {name: float(values[0]) for name, values in self._details().items()}

    def by_span(self) -> list[dict[str, Any]]:
        columns = self._measures() | self._details()
        return [
            dict(zip(columns, row, strict=True))
            for row in np.transpose([*columns.values()]).tolist()
        ]

    def _measures(self) -> dict[str, np.ndarray]:
        sums = self.sums
        _, hit, computed, shared, joined, offloaded = sums["kinds"].T
        slots = sums["node_slots"].clip(min=1)
        requested = sums["kinds"][:, HIT:].sum(axis=1).clip(min=1)
        return {
            "cost": (sums["effort"] + sums["spent_micro"] / MICRO) / slots,
            "income": sums["earned_micro"] / MICRO / slots,
            "device_cost": sums["device_cost"] / slots,
            "reward": sums["reward"] / slots,
            "own_hit_rate": hit / requested,
            "shared_rate": shared / requested,
            "miss_rate": (computed + joined + offloaded) / requested,
            "joined_rate": joined / requested,
            "offloaded_rate": offloaded / requested,
            "late_rate": sums["late"] / requested,
        }

    def _details(self) -> dict[str, np.ndarray]:
        details = {"energy_j": self.sums["energy_j"] / self.sums["node_slots"].clip(min=1)}
        for unit, column in (("request", "requests"), ("byte", "result_bits")):
            shares = self.sums[column] / self.sums[column].sum(axis=1, keepdims=True).clip(min=1)
            details |= {
                f"{unit}_hit_rate": shares[:, HIT],
                f"{unit}_shared_rate": shares[:, SHARED],
            }
        return details | {f"delay_p{rank}_s": self._delay_s(rank) for rank in PERCENTILES}

    def _delay_s(self, percentile: int) -> np.ndarray:  # [span]
        """The least delay that this percentage of requests stayed within, to half a percent."""
        delays = self.delays[np.lexsort((-self.delays["level"], self.delays["span"]))]
        counted = np.append(0, delays["requests"].cumsum())  # from each span's longest delay down
        bounds = delays["span"].searchsorted(np.arange(len(self.sums) + 1))
        may_exceed = self.sums["requests"].sum(axis=1) * (100 - percentile) // 100
        row = counted.searchsorted(counted[bounds[:-1]] + may_exceed, side="right") - 1
        return np.where(row < bounds[1:], np.append(DELAY_STEP ** delays["level"], 0)[row], 0.0)


def total(tallies: Iterable[Tally]) -> Tally:
    """The sum of tallies that have the same spans."""
    tallies = list(tallies) or [Tally()]
    sums = np.sum([_as_floats(tally.sums) for tally in tallies], axis=0).view(SUMS).ravel()
    return Tally(sums, join_rows([tally.delays for tally in tallies], DELAYS))


def tally_rows(
    spans: int,
    span: np.ndarray,  # [row], like all that follow
    outcome: np.ndarray,
    requests: np.ndarray,
    result_bits: np.ndarray,
    delay_s: np.ndarray,
    energy_j: np.ndarray,
    late: np.ndarray,
    costs: Costs,
) -> Tally:
    sums, cell = np.zeros(spans, SUMS), span * len(OUTCOME_NAMES) + outcome
    for name, weight in [
        ("kinds", None),
        ("requests", requests),
        ("result_bits", requests * result_bits),
    ]:
        sums[name] = np.bincount(cell, weight, sums[name].size).reshape(spans, -1)
    sums["late"] = np.bincount(span, late, spans)
    sums["energy_j"] = np.bincount(span, energy_j, spans)
    sums["effort"] = costs.time_weight * np.bincount(span, delay_s, spans)
    sums["effort"] += costs.energy_weight * sums["energy_j"]

    waited = np.flatnonzero(delay_s)
    level = np.rint(np.log(delay_s[waited]) / np.log(DELAY_STEP)).astype(np.int64)
    # Rows of the same span and level are merged, which bounds the table however long the round.
    _, first, group = np.unique(
        span[waited] * 2**32 + level, return_index=True, return_inverse=True
    )
    delays = np.empty(len(first), DELAYS)
    delays["span"], delays["level"] = span[waited[first]], level[first]
    delays["requests"] = np.bincount(group, requests[waited])
    return Tally(sums, delays)


def _as_floats(sums: np.ndarray) -> np.ndarray:
    return sums.view("<f8").reshape(len(sums), _WIDTH)
