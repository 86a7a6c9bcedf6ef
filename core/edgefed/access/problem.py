"""The form that both papers' problems reduce to: groups of devices that share a band and a server.

A group minimises the sum over its devices of

    local:    local_cost
    offload:  upload_weight × upload_s + server_weight / share

where an offloader needs upload_s + server_s / share ≤ deadline_s, and the shares sum to at most 1.
"""

from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from edgefed.scenario.access import Interference

# The last axis of Problem.terms. One packed array keeps calls into compiled code cheap.
BITS, RECEIVED_W, LOCAL_COST, UPLOAD_WEIGHT, SERVER_WEIGHT, SERVER_S, DEADLINE_S = range(7)

SIC, SIC_ALL, TOTAL, OMA = range(4)

TOLERANCE = 1e-9

Uplink = tuple[float, float, int]  # bandwidth in Hz, noise in W, and one of the four modes above


def uplink(bandwidth_hz: float, noise_w: float, interference: Interference) -> Uplink:
    return float(bandwidth_hz), float(noise_w), get_args(Interference).index(interference)


@dataclass(frozen=True)
class Problem:
    """Groups of equal size.

    A device too slow to work alone has an infinite local cost. A device with no task has no local
    cost and a deadline of zero, so it never offloads.
    """

    terms: np.ndarray  # [group, device, 7]
    uplink: Uplink

    @classmethod
    def of(
        cls,
        link: Uplink,
        *,
        bits: np.ndarray,  # [group, device]; the others broadcast to it
        received_w: ArrayLike,
        local_cost: ArrayLike,
        upload_weight: ArrayLike,
        server_weight: ArrayLike,
        server_s: ArrayLike,
        deadline_s: ArrayLike,
    ) -> "Problem":
        terms = np.empty((*bits.shape, 7))
        columns = bits, received_w, local_cost, upload_weight, server_weight, server_s, deadline_s
        for index, column in enumerate(columns):
            terms[..., index] = column
        return cls(terms, link)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of groups, and of devices in each."""
        return self.terms.shape[0], self.terms.shape[1]

    @property
    def has_task(self) -> np.ndarray:  # [group, device], bool
        return self.terms[..., DEADLINE_S] > 0

    def __getitem__(self, groups: slice | np.ndarray) -> "Problem":
        return Problem(np.ascontiguousarray(self.terms[groups]), self.uplink)

    def strongest_first(self) -> np.ndarray:  # [group, device]
        """Each group's devices in the order in which the receiver decodes them."""
        return np.argsort(-self.terms[..., RECEIVED_W], axis=1, kind="stable")


class Allocation(NamedTuple):
    """A decision and the best shares for it. An infeasible one costs infinity and has no shares."""

    offload: np.ndarray  # [group, device], bool
    shares: np.ndarray  # [group, device], of the server
    cost: np.ndarray  # [group]


def class_index(offload: np.ndarray) -> np.ndarray:
    """Decisions read as binary numbers, with the first device most significant."""
    return offload @ (1 << np.arange(offload.shape[-1])[::-1])


def decision_of(index: np.ndarray, devices: int) -> np.ndarray:
    """The inverse of `class_index`."""
    return (index[..., None] >> np.arange(devices)[::-1]) & 1 == 1
