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
    cached_count = len(cached_keys)
    events = np.empty(cached_count + len(arrivals), np.int64)
    _list_keys(events, cached_keys, arrivals, arrival_starts, len(families))
    # A stable sort puts a key's cached copy first, and then its requests as they arrived.
    order = events.argsort(kind="stable")
    starts = np.zeros(len(arrival_starts), np.int64)
    counts, flags = np.zeros((8, len(events)), np.int64), np.zeros((2, len(events)), np.bool_)
    _merge(
        events, order, cached_count, arrival_starts, copies_by_key, families, starts, counts, flags
    )
    replica, task, key, requests, copies, last, previous, family = counts[:, : starts[-1]]
    cached, miss = flags[:, : starts[-1]]
    return View(
        slot, starts, replica, task, key, requests, copies, last, previous, cached, miss, family
    )


@compiled
def _list_keys(
    events: np.ndarray,
    cached_keys: np.ndarray,
    arrivals: np.ndarray,
    starts: np.ndarray,
    kinds: int,
) -> None:
    for i, key in enumerate(cached_keys):
        events[i] = key
    for replica in range(len(starts) - 1):
        for i in range(starts[replica], starts[replica + 1]):
            events[len(cached_keys) + i] = replica * kinds + arrivals[i]


@compiled
def _merge(
    events: np.ndarray,  # the cached keys, then the requested ones
    order: np.ndarray,  # sorts the events
    cached_count: int,
    arrival_starts: np.ndarray,
    copies_by_key: np.ndarray,
    families: np.ndarray,
    starts: np.ndarray,  # this and the next two are zeros, and are filled in
    counts: np.ndarray,
    flags: np.ndarray,
) -> None:
    """Merge the events of each key into one row."""
    replica, task, key, requests = counts[0], counts[1], counts[2], counts[3]
    copies, last, previous, family = counts[4], counts[5], counts[6], counts[7]
    cached, miss, row, current = flags[0], flags[1], -1, 0
    for event in order:
        if row < 0 or events[event] != key[row]:
            row += 1
            key[row], cached[row] = events[event], event < cached_count
            while key[row] >= (current + 1) * len(families):
                current += 1
            replica[row], task[row] = current, key[row] - current * len(families)
            copies[row], family[row] = copies_by_key[key[row]], families[task[row]]
            miss[row] = not cached[row] and copies[row] == 0
            starts[replica[row] + 1] += 1
        if event >= cached_count:
            requests[row] += 1
            previous[row] = last[row]
            last[row] = event - cached_count - arrival_starts[replica[row]] + 1
    for i in range(1, len(starts)):
        starts[i] += starts[i - 1]
