"""Who may buy from whom, and across what distance."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

NOBODY = -1


class Topology(NamedTuple):
    neighbours: np.ndarray  # int64 [buyer, place]: sellers in ring order, then NOBODY
    distance_m: np.ndarray  # float64 [buyer, place]


def ring_topology(sellers: Sequence[Iterable[int]], distance_m: np.ndarray) -> Topology:
    """List each buyer's sellers from buyer + 1 onwards, the order in which ties are broken."""
    nodes = len(sellers)
    lists = [
        sorted(own, key=lambda seller: (seller - buyer) % nodes)
        for buyer, own in enumerate(sellers)
    ]
    neighbours = np.full((nodes, max(map(len, lists))), NOBODY, np.int64)
    for buyer, own in enumerate(lists):
        neighbours[buyer, : len(own)] = own
    return Topology(neighbours, np.take_along_axis(distance_m, neighbours, axis=1))


def nearest_topology(positions_m: np.ndarray, count: int | None, min_distance_m: float) -> Topology:
    """Each node buys from its `count` nearest, or from every other if that is None."""
    distance_m = np.linalg.norm(positions_m[:, None] - positions_m[None], axis=-1)
    np.fill_diagonal(distance_m, np.inf)
    others = np.argsort(distance_m, axis=1, kind="stable")[:, :-1]
    return ring_topology(others[:, :count].tolist(), np.maximum(distance_m, min_distance_m))
