"""Adding up one node's slots during a round."""

import numpy as np

from edgefed.node.measures import SUMS, Tally, tally_rows, total
from edgefed.policies.interface import Result, Site, View
from edgefed.scenario.schedule import Round

_BATCH_ROWS = 20_000  # slots are added up many at a time, since one alone is mostly overhead


class Meter:
    def __init__(self, site: Site, round_: Round) -> None:
        self._site, self.round = site, round_
        self._tally = Tally(np.zeros(round_.spans, SUMS))
        self._waiting: list[tuple] = []
        self._waiting_rows = 0

    def add(self, view: View, result: Result, device_cost: float) -> None:
        rows = (
            view.task,
            view.requests,
            result.outcome,
            result.delay_s,
            result.energy_j,
            result.late,
        )
        self._waiting.append((view.slot, device_cost, result.reward, *rows))
        self._waiting_rows += len(view.task) + 1
        if self._waiting_rows > _BATCH_ROWS:
            self._add_waiting()

    def tally(self) -> Tally:
        if self._waiting:
            self._add_waiting()
        return self._tally

    def _add_waiting(self) -> None:
        slots, device_costs, rewards, *columns = zip(*self._waiting, strict=True)
        task, requests, outcome, delay_s, energy_j, late = map(np.concatenate, columns)
        site, spans = self._site, len(self._tally.sums)
        span = self.round.span_of(np.array(slots))
        batch = tally_rows(
            spans, span.repeat([len(rows) for rows in columns[0]]), outcome, requests,
            site.catalogue.result_bits[task], delay_s, energy_j, late, site.scenario.costs,
        )  # fmt: skip
        batch.sums["node_slots"] = np.bincount(span, minlength=spans) * site.replicas
        batch.sums["device_cost"] = np.bincount(span, device_costs, spans)
        batch.sums["reward"] = np.bincount(span, np.sum(rewards, axis=1), spans)
        self._tally, self._waiting, self._waiting_rows = total([self._tally, batch]), [], 0
