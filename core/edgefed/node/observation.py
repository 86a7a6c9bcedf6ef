"""Step 1 of a slot: the rows that a policy sees, from the requests, the cache and the broker."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.policies.interface import View


def observe(
    slot: int,
    arrival_starts: np.ndarray,  # [replica + 1]: where each replica's requests begin
    arrivals: np.ndarray,  # [request]: tasks, in order of arrival
    cached_keys: np.ndarray,  # rising
    copies_by_key: np.ndarray,  # [key]: neighbours that have it for sale
    families: np.ndarray,  # [task]
) -> View:
    """A row for each key that is cached or requested, in rising order."""
    first_keys = np.arange(len(arrival_starts)) * len(families)
    requested_keys = first_keys[:-1].repeat(arrival_starts[1:] - arrival_starts[:-1]) + arrivals
    # A stable sort puts a key's cached copy first, and then its requests as they arrived.
    events = np.concatenate([cached_keys, requested_keys])
    columns = np.zeros((6, len(events)), np.int64)
    cached = np.zeros(len(events), np.bool_)
    order = events.argsort(kind="stable")
    rows = _merge(events, order, len(cached_keys), arrival_starts, len(families), columns, cached)

    replica, task, key, requests, last, previous = columns[:, :rows]
    copies, cached = copies_by_key[key].astype(np.int64), cached[:rows]
    miss = ~cached & (copies == 0)
    starts = key.searchsorted(first_keys)
    return View(
        slot,
        starts,
        replica,
        task,
        key,
        requests,
        copies,
        last,
        previous,
        cached,
        miss,
        families[task],
    )


@compiled
def _merge(
    events: np.ndarray,  # the cached keys, then the requested ones
    order: np.ndarray,  # sorts the events
    cached_count: int,
    arrival_starts: np.ndarray,
    kinds: int,
    columns: np.ndarray,  # zeros, filled in: replica, task, key, requests, last, previous
    cached: np.ndarray,  # false, filled in
) -> int:
    """Merge the events of each key into one row. Returns the number of rows."""
    replica, task, key = columns[0], columns[1], columns[2]
    requests, last, previous = columns[3], columns[4], columns[5]
    row = -1
    for event in order:
        if row < 0 or events[event] != key[row]:
            row += 1
            key[row] = events[event]
            replica[row], task[row] = key[row] // kinds, key[row] % kinds
        if event < cached_count:
            cached[row] = True
        else:
            requests[row] += 1
            previous[row] = last[row]
            last[row] = event - cached_count - arrival_starts[replica[row]] + 1
    return row + 1
