"""How long each family's tasks wait for their next request: the part of the model that is counted.

A node meets most families only a few times, too few for gradient steps to fit them. So a family's
embedding is a histogram, which one task fills in. Averaging the nodes' models pools their counts,
and the network learns from all families together what a histogram foretells.
"""

import math

import numpy as np
import torch
from torch import nn

from edgefed.base.compiled import compiled
from edgefed.learners.bicc.history import HOME_FAMILY, LAST_GAP, VISITS

# A histogram's first column counts the waits that began. Each of the others counts those that
# ended after more slots than the edge before it, and no more than its own.
_EDGES_SLOTS = np.array([0, 1, 2, 4, 7, 11, 17, 26, 39, 58, 90, 160])
_COLUMNS = len(_EDGES_SLOTS)
_LOOKAHEADS_SLOTS = np.array([2, 6, 16, 48])
# What one wait adds. It makes a round's counts about as long a vector as a round's gradient steps,
# so that an aggregation rule which clips updates sees both.
_COUNT = 0.02
_FEW = 0.1  # less than one wait that a single node counted, once a few nodes' models are averaged
_MOST_WAITS = 6e4  # replay stores half-precision numbers

PROFILE_COLUMNS = _COLUMNS + 2
FEATURES = 2 * len(_LOOKAHEADS_SLOTS) + 6


class Families(nn.Module):
    """Each row has two histograms: of the wait after a task's first visit, and of later waits.

    Families beyond the last row share rows with the first ones, so that any workload fits.
    """

    def __init__(self, rows: int) -> None:
        super().__init__()
        self._allocate(rows)

    @property
    def rows(self) -> int:
        return len(self._histograms)

    def fit(self, embedding: np.ndarray | None) -> None:
        """Take on the rows of a model that is about to be loaded, which may be another world's."""
        if embedding is not None and embedding.ndim and 0 < len(embedding) != self.rows:
            self._allocate(len(embedding))

    def _allocate(self, rows: int) -> None:
        self.embedding = nn.Parameter(torch.zeros(rows, 2 * _COLUMNS), requires_grad=False)
        self._histograms = self.embedding.numpy().reshape(rows, 2, _COLUMNS)

    def cells(self, history: np.ndarray) -> np.ndarray:
        """The cells to `add` for tasks [task, history's column] that have just had a visit."""
        first_cell = (history[:, HOME_FAMILY] - 1) % self.rows * 2 * _COLUMNS
        visits, column = history[:, VISITS], _EDGES_SLOTS.searchsorted(history[:, LAST_GAP])
        ended = first_cell + (visits > 2) * _COLUMNS + column
        began = first_cell + (visits > 1) * _COLUMNS
        return np.concatenate([began, ended[(visits > 1) & (column < _COLUMNS)]])

    def add(self, cells: np.ndarray) -> None:
        np.add.at(self._histograms.reshape(-1), cells, np.float32(_COUNT))

    def profiles(self, family: np.ndarray, visits: np.ndarray) -> np.ndarray:
        """[task, PROFILE_COLUMNS]: the histogram of each task's present kind of wait, and how many
        waits of either kind began."""
        row = family % self.rows
        histogram = self._histograms[row, (visits > 1).astype(int)]
        # Noise from an aggregation rule can make a count negative.
        profiles = np.concatenate([histogram, self._histograms[row, :, 0]], axis=1) / _COUNT
        return np.minimum(np.maximum(profiles, 0), _MOST_WAITS)


@compiled
def _ended_within(profile: np.ndarray, slots: float) -> float:
    """How many of a profile's waits lasted no longer, if each column's are spread evenly."""
    ended = 0.0
    for column in range(1, _COLUMNS):
        low, high = _EDGES_SLOTS[column - 1], _EDGES_SLOTS[column]
        if slots < high:
            return ended + profile[column] * (slots - low) / (high - low)
        ended += profile[column]
    return ended


@compiled
def describe_family(inputs: np.ndarray, profile: np.ndarray, wait: float, visits: float) -> None:
    """Write one task's FEATURES inputs. All are zero for a family of which nothing is known."""
    ended = _ended_within(profile, wait)
    waiting = max(profile[0] - ended, 0.0)  # the family's waits that lasted as long as this one
    tasks, returns = profile[_COLUMNS], profile[_COLUMNS + 1]
    usual_visits = 1 + returns / (tasks + _FEW / 10)
    summary = (
        waiting / (waiting + _FEW),  # whether any such wait is known
        tasks / (tasks + _FEW),  # whether any of the family's tasks is
        2 * waiting / (waiting + 2),  # how many such waits are
        min(math.log(usual_visits), 4.0) / 2,
        (tasks > 0) * 2 * (usual_visits - visits) / (usual_visits + visits),  # the share to come
        (tasks > 0) * min(max(usual_visits - visits, -1.5), 1.5),  # whether this is the last visit
    )
    for place, feature in enumerate(summary):
        inputs[place] = feature
    for i, slots in enumerate(_LOOKAHEADS_SLOTS):
        # The chance of a request within that many slots, and a form that spreads small chances out.
        chance = min((_ended_within(profile, wait + slots) - ended) / (waiting + _FEW), 1.0)
        place = len(summary) + 2 * i
        inputs[place], inputs[place + 1] = 2 * chance, 2 * chance / (chance + 0.1)
