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
    distance_m = np.maximum(_distances_m(positions_m), min_distance_m)
    return ring_topology(nearest_nodes(positions_m)[:, :count].tolist(), distance_m)


def nearest_nodes(positions_m: np.ndarray) -> np.ndarray:
    """For each node, all the others from the nearest to the farthest."""
    return np.argsort(_distances_m(positions_m), axis=1, kind="stable")[:, :-1]


def _distances_m(positions_m: np.ndarray) -> np.ndarray:
    distance_m = np.linalg.norm(positions_m[:, None] - positions_m[None], axis=-1)
    np.fill_diagonal(distance_m, np.inf)  # so that a node is the farthest from itself
    return distance_m
