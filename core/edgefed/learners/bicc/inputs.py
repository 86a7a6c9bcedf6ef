"""What the network is told of a task. No input names a task or a node, so one model fits any.

A task's record is as of its last visit. Until the next, only the wait changes, so a record gives
the inputs for the present slot and for every slot of a replayed wait.
"""

import math

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.learners.bicc import families
from edgefed.learners.bicc.families import describe_family
from edgefed.learners.bicc.history import FIRST_VISIT, HOME_FAMILY, LAST_GAP, LAST_VISIT, VISITS
from edgefed.policies.rates import HORIZONS, HORIZONS_SLOTS, Rates, faded_count

# A record's columns: own counts and the neighbours', by horizon; these; and the family's profile.
_SLOTS_SEEN, _AGE, _GAP, _VISITS, _HOME, _PROFILE = range(2 * HORIZONS, 2 * HORIZONS + 6)
RECORD_COLUMNS = _PROFILE + families.PROFILE_COLUMNS
_TASK_FEATURES = HORIZONS + 11
FEATURES = _TASK_FEATURES + families.FEATURES
_FADE = 1 - np.exp(-1 / HORIZONS_SLOTS)  # what a count loses in one slot

# Longer spans all look alike, so that a run may go on for longer than its training did.
_LONGEST_SLOTS, _MOST_VISITS = 250, 60


def records(
    rates: Rates,
    keys: np.ndarray,
    history: np.ndarray,
    profiles: np.ndarray | None,
) -> np.ndarray:
    """[task, RECORD_COLUMNS]. `history` has the keys' rows of `History.table`."""
    record = np.zeros((len(keys), RECORD_COLUMNS), np.float32)
    _record(record, keys, rates.counts, rates.started_after, history)
    if profiles is not None:
        record[:, _PROFILE:] = profiles
    return record


def describe(
    record: np.ndarray, wait: np.ndarray, mix: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs [task, FEATURES] after each wait, and the logarithm of the rate that `formula`
    forecasts for requests here and next door."""
    inputs, log_forecast = np.zeros((len(wait), FEATURES), np.float32), np.empty(len(wait))
    _describe(inputs, log_forecast, record, wait.astype(np.float64), mix)
    return inputs, log_forecast


@compiled
def _record(
    record: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    started_after: int,
    history: np.ndarray,
) -> None:
    for i, key in enumerate(keys):
        for source in range(2):
            for h in range(HORIZONS):
                record[i, source * HORIZONS + h] = counts[key, source, h]
        record[i, _SLOTS_SEEN] = min(history[i, LAST_VISIT] - started_after, 10**4)
        record[i, _AGE] = min(history[i, LAST_VISIT] - history[i, FIRST_VISIT], _LONGEST_SLOTS)
        record[i, _GAP] = min(history[i, LAST_GAP], _LONGEST_SLOTS)
        record[i, _VISITS] = min(max(history[i, VISITS], 1), _MOST_VISITS)
        record[i, _HOME] = history[i, HOME_FAMILY] > 0


@compiled
def _describe(
    all_inputs: np.ndarray,
    log_forecast: np.ndarray,
    all_records: np.ndarray,
    waits: np.ndarray,
    mix: np.ndarray,
) -> None:
    """Each input is shifted and scaled to lie within a few units of zero."""
    for i, wait in enumerate(waits):
        inputs, record, forecast, own, nearby = all_inputs[i], all_records[i], 0.0, 0.0, 0.0
        for h in range(HORIZONS):
            own, nearby = (
                faded_count(record[h], h, wait),
                faded_count(record[HORIZONS + h], h, wait),
            )
            span = (1 - math.exp(-(record[_SLOTS_SEEN] + wait) / HORIZONS_SLOTS[h])) / _FADE[h]
            inputs[h] = (own + nearby) / span
            forecast += mix[h] * inputs[h]
        for h in range(HORIZONS):  # how far each horizon's rate lies above or below the forecast
            inputs[h] = 3 * (inputs[h] - forecast) / (inputs[h] + forecast) / 2
        log_forecast[i] = math.log(forecast)

        gap, slots = record[_GAP], min(wait, _LONGEST_SLOTS)
        log_wait, log_gap = math.log(1 + slots), math.log(1 + gap)
        overdue = (slots - gap) / (1 + gap)
        features = (
            log_forecast[i] / 3 + 1,
            2 * own / (own + nearby) - 1,  # this node's share of the requests, in the long run
            log_wait / 1.5 - 1,
            1.0 * (wait == 0),  # requested in this slot
            math.log(1 + record[_AGE]) / 2 - 1,
            log_gap / 1.5 - 0.5,
            1.0 * (gap > 0),  # has come back at least once
            (gap > 0) * (log_wait - log_gap) / 2,  # this wait against the last one
            (gap > 0) * overdue / (abs(overdue) + 0.15),  # the same, sharpest where they are equal
            math.log(record[_VISITS]) / 1.5 - 1,
            np.float64(record[_HOME]),  # first requested here
        )
        for place, feature in enumerate(features):
            inputs[HORIZONS + place] = feature
        if record[-2]:
            describe_family(inputs[_TASK_FEATURES:], record[_PROFILE:], wait, record[_VISITS])
