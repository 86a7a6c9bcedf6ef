"""Streams: requests that are listed in full before the run starts."""

import numpy as np

from edgefed.base.storage import Arrays


def split_by_node(
    slot: np.ndarray, node: np.ndarray, task: np.ndarray, nodes: int
) -> dict[int, Arrays]:
    """Each node's part of a stream, in the stream's order."""
    ends = np.cumsum(np.bincount(node, minlength=nodes))
    parts = np.split(np.argsort(node, kind="stable"), ends[:-1])
    return {index: {"slots": slot[part], "tasks": task[part]} for index, part in enumerate(parts)}
