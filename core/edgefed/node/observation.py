"""Step 1 of a slot: the rows that a policy sees, from the requests, the cache and the broker."""

import numpy as np

from edgefed.base.compiled import compiled, inlined, trailing_zeros
from edgefed.base.sorting import argsort_into
from edgefed.policies.interface import View

_NOTES = np.dtype(
    [("requests", "u4"), ("last", "u4"), ("previous", "u4"), ("copies", "u1"), ("cached", "?")],
    align=True,
)


class Viewer:
    def __init__(self, families: np.ndarray) -> None:
        self._families, kinds = families, len(families)
        # Both are zero between replicas. Reading the marks bit by bit puts the tasks in order.
        self._notes, self._marks = np.zeros(kinds, _NOTES), np.zeros(kinds // 64 + 1, np.uint64)

    def view(
        self,
        slot: int,
        arrival_starts: np.ndarray,  # [replica + 1]
        arrivals: np.ndarray,  # tasks
        cache_starts: np.ndarray,  # [replica + 1]
        cache: np.ndarray,  # tasks
        nearby: np.ndarray,  # NEARBY
    ) -> View:
        starts, counts, flags = _list_rows(
            arrival_starts, arrivals, cache_starts, cache, nearby, self._notes, self._marks
        )
        rows = starts[-1]
        columns = *counts[:, :rows], *flags[:, :rows], self._families[counts[1, :rows]]
        return View(slot, starts, *columns)


@compiled
def _list_rows(
    arrival_starts: np.ndarray,
    arrivals: np.ndarray,
    cache_starts: np.ndarray,
    cache: np.ndarray,
    nearby: np.ndarray,
    notes: np.ndarray,
    marks: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the columns of a View, in order."""
    most = len(arrivals) + len(cache)
    starts = np.zeros(len(cache_starts), np.int64)
    counts, flags = np.empty((7, most), np.int64), np.empty((2, most), np.bool_)
    words, by_word = np.empty(most + 1, np.float64), np.empty(most, np.int64)
    kinds, row, heard = len(notes), np.uint64(0), 0
    for replica in range(len(starts) - 1):
        first_heard = heard
        for entry in nearby[first_heard:]:
            if entry.replica != replica:
                break
            notes[entry.task].copies, heard = entry.copies, heard + 1
        used = np.uint64(0)
        for task in cache[cache_starts[replica] : cache_starts[replica + 1]]:
            notes[np.uint32(task)].cached = True
            used = _mark(task, marks, words, used)
        for i, task in enumerate(arrivals[arrival_starts[replica] : arrival_starts[replica + 1]]):
            note = notes[np.uint32(task)]
            note.requests, note.previous, note.last = note.requests + 1, note.last, i + 1
            used = _mark(task, marks, words, used)

        argsort_into(by_word, words[:used])
        for place in by_word[:used]:
            word = np.uint32(words[place])
            bits, marks[word] = marks[word], 0
            while bits:
                task = 64 * word + np.int64(trailing_zeros(bits))
                bits &= bits - np.uint64(1)
                note = notes[task]
                counts[0, row], counts[1, row] = replica, task
                counts[2, row] = replica * kinds + task
                counts[3, row], counts[4, row] = note.requests, note.copies
                counts[5, row], counts[6, row] = note.last, note.previous
                flags[0, row], flags[1, row] = note.cached, (note.copies == 0) & (not note.cached)
                note.requests, note.last, note.previous, note.cached = 0, 0, 0, False
                row += np.uint64(1)
        starts[replica + 1] = row
        for entry in nearby[first_heard:heard]:
            notes[entry.task].copies = 0
    return starts, counts, flags


@inlined
def _mark(task: int, marks: np.ndarray, words: np.ndarray, used: np.uint64) -> np.uint64:
    """Set the task's bit, list its word if it was empty, and return how many words are listed."""
    word = words[used] = np.uint32(task >> 6)
    used += np.uint64(marks[word] == 0)
    marks[word] |= np.uint64(1) << np.uint64(task & 63)
    return used
