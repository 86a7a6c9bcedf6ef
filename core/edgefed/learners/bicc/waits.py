"""Replay of the episodes that holding is learned from. An episode is one task's wait for a request.

A node hears of requests whether or not it holds the result, so it can replay a wait under any
policy and at any rent, and its cache never has to explore.
"""

from typing import NamedTuple

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.learners.bicc.history import ASKERS, LAST_VISIT, History
from edgefed.learners.bicc.inputs import RECORD_COLUMNS
from edgefed.policies.plain_state import PlainState

# A replayed policy decides after these waits, and its choice stands until the next.
DECISIONS_SLOTS = np.array([0, 1, 2, 3, 5, 7, 10, 14, 19, 26, 35, 48, 66, 90, 125, 170, 240])
_STRIDES_SLOTS = np.diff(DECISIONS_SLOTS, append=DECISIONS_SLOTS[-1] + 1)
_NEVER = np.iinfo(np.int32).max


class Rollouts(NamedTuple):
    """Episodes laid end to end, with a step for each decision."""

    record: np.ndarray  # [step, RECORD_COLUMNS]
    wait: np.ndarray  # slots since the task's last visit
    held_slots: np.ndarray  # until the next decision or the request, whichever comes first
    reward: np.ndarray  # requests that holding serves in that time
    goes_on: np.ndarray  # bool: whether the next step is of the same episode
    complete: np.ndarray  # bool: if not, the step is still under way, and serves only to bootstrap


class Waits(PlainState):
    """The latest episodes, in a ring. Those that have not ended yet are replayed too."""

    def __init__(self, capacity: int) -> None:
        self.added = 0
        self.records = np.zeros((capacity, RECORD_COLUMNS), np.float16)
        self.key, self.began_at, self.ended_at, self.watched_until = np.zeros(
            (4, capacity), np.int32
        )
        self.reward = np.zeros(capacity, np.uint8)

    def begin(self, keys: np.ndarray, records: np.ndarray, slot: int) -> None:
        places = (self.added + np.arange(len(keys))) % len(self.key)
        self.added += len(keys)
        self.records[places], self.key[places], self.began_at[places] = records, keys, slot
        self.ended_at[places] = self.watched_until[places] = _NEVER

    def end(self, history: History, slot: int) -> None:
        """End the waits of the tasks that have a visit in this slot."""
        _end(self.key, self.ended_at, self.watched_until, self.reward, history.table, slot)

    def stop_watching(self, keys: np.ndarray, slot: int) -> None:
        """What becomes of these keys after this slot is no part of their episodes."""
        places = np.isin(self.key, keys)
        self.watched_until[places] = np.minimum(self.watched_until[places], slot)

    def sample(self, episodes: int, slot: int, rng: np.random.Generator) -> Rollouts:
        places = rng.integers(min(self.added, len(self.key)), size=episodes)
        began_at = self.began_at[places]
        length = self.ended_at[places] - began_at
        watched = np.minimum(self.watched_until[places], slot) - began_at
        # A step counts only once all its slots have passed, even if its request has come.
        # Otherwise recent episodes would bring their requests, but none of their empty waits.
        completed = DECISIONS_SLOTS.searchsorted(watched, "right") - 1
        steps = np.minimum(DECISIONS_SLOTS.searchsorted(length), completed + 1)
        episode, step = (np.arange(len(DECISIONS_SLOTS)) < steps[:, None]).nonzero()
        wait, stride = DECISIONS_SLOTS[step], _STRIDES_SLOTS[step]
        left = length[episode] - wait
        return Rollouts(
            self.records[places].astype(np.float32).take(episode, axis=0),
            wait,
            np.minimum(left, stride),
            self.reward[places][episode] * (left <= stride),
            step < steps[episode] - 1,
            step < completed[episode],
        )


@compiled
def _end(
    key: np.ndarray,
    ended_at: np.ndarray,
    watched_until: np.ndarray,
    reward: np.ndarray,
    history: np.ndarray,
    slot: int,
) -> None:
    for place in range(len(key)):
        is_open = ended_at[place] == watched_until[place] == _NEVER
        if is_open and history[key[place], LAST_VISIT] == slot:
            ended_at[place], reward[place] = slot, history[key[place], ASKERS]
