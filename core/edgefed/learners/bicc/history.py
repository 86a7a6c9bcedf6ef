"""When each task was last heard of, here or next door, and what came before that."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.policies.interface import Nearby, View
from edgefed.policies.plain_state import PlainState

# The columns of `History.table`. A visit is a slot in which the node hears of a request.
LAST_VISIT, FIRST_VISIT, LAST_GAP, VISITS = range(4)
# One more than the task's family if it was first requested here, else zero. Only then does the node
# hear nearly all its story, since neighbours' hits are not announced.
HOME_FAMILY = 4
ASKERS = 5  # nodes that were asked for it in its last visit, this one included


class History(PlainState):
    def __init__(self, keys: int) -> None:
        self.table = np.zeros((keys, 6), np.int32)
        self.wanted_keys, self.wanted = np.empty((2, 0), np.int64)

    def visit(self, view: View, slot: int) -> np.ndarray:
        """Count the view's requests, and the neighbours' that came since the last view.

        Returns the keys that they were for, each once.
        """
        visited = np.empty(len(view.key) + len(self.wanted), np.int64)
        own = view.key, view.requests, view.family
        return visited[: _visit(visited, self.table, slot, *own, self.wanted_keys, self.wanted)]

    def hear(self, nearby: Nearby) -> None:
        wanted = nearby.wanted.nonzero()[0]
        self.wanted_keys, self.wanted = nearby.key[wanted], nearby.wanted[wanted]

    def forget(self, keys: np.ndarray) -> None:
        self.table[keys] = 0
        stays = ~np.isin(self.wanted_keys, keys)
        self.wanted_keys, self.wanted = self.wanted_keys[stays], self.wanted[stays]


@compiled
def _visit(
    visited: np.ndarray,
    table: np.ndarray,
    slot: int,
    keys: np.ndarray,
    requests: np.ndarray,
    family: np.ndarray,
    wanted_keys: np.ndarray,
    wanted: np.ndarray,
) -> int:
    count = 0
    for i in range(len(keys) + len(wanted)):
        own = i < len(keys)
        if own and not requests[i]:
            continue
        key = keys[i] if own else wanted_keys[i - len(keys)]
        if table[key, LAST_VISIT] != slot:
            if table[key, VISITS]:
                table[key, LAST_GAP] = slot - table[key, LAST_VISIT]
            else:
                table[key, FIRST_VISIT] = slot
                table[key, HOME_FAMILY] = family[i] + 1 if own else 0
            table[key, LAST_VISIT], table[key, ASKERS] = slot, 0
            table[key, VISITS] += 1
            visited[count], count = key, count + 1
        table[key, ASKERS] += 1 if own else wanted[i - len(keys)]
    return count
