"""A slot's tables as bytes, and back, checked before any compiled code reads them."""

import numpy as np

from edgefed.compiled import compiled
from edgefed.market import is_valid_order
from edgefed.slot import NEARBY, OFFLOADED, ORDER, OUTCOME, TRADE, Fill
from edgefed_protocol.wire.cloud_pb2 import ToNode


def decode_order(data: bytes, replicas: int, kinds: int) -> np.ndarray:
    """Raises ValueError if these are not the rows of an order."""
    rows = _rows(data, ORDER)
    if not is_valid_order(rows, replicas, kinds):
        raise ValueError("the order's rows are out of range or out of order")
    return rows


def encode_fill(fill: Fill) -> ToNode:
    outcomes, trades, nearby = (table.tobytes() for table in fill)
    return ToNode(outcomes=outcomes, trades=trades, nearby=nearby)


def decode_fill(message: ToNode, order: np.ndarray, nodes: int, replicas: int, kinds: int) -> Fill:
    """Raises ValueError if this cannot be the answer to the order."""
    fill = Fill(
        _rows(message.outcomes, OUTCOME),
        _rows(message.trades, TRADE),
        _rows(message.nearby, NEARBY),
    )
    if len(fill.outcomes) != len(order) or not _in_range(*fill, nodes, replicas, kinds):
        raise ValueError("the fill's rows are out of range or do not match the order")
    return fill


def _rows(data: bytes, dtype: np.dtype) -> np.ndarray:
    # A writable copy: numba would compile every rule a second time for read-only arrays.
    return np.frombuffer(bytearray(data), dtype)


@compiled
def _in_range(
    outcomes: np.ndarray,
    trades: np.ndarray,
    nearby: np.ndarray,
    nodes: int,
    replicas: int,
    kinds: int,
) -> bool:
    valid = True
    for row in outcomes:
        valid &= row.outcome <= OFFLOADED
    for row in trades:
        valid &= max(row.buyer, row.seller) < nodes and row.replica < replicas and row.task < kinds
    for row in nearby:
        valid &= row.replica < replicas and row.task < kinds
    return valid
