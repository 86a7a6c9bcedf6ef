"""A slot's tables as bytes, and back, checked before any compiled code reads them."""

import numpy as np

from edgefed.base.compiled import compiled
from edgefed.base.errors import RunError
from edgefed.market.book import is_valid_order
from edgefed.market.messages import NEARBY, OFFLOADED, ORDER, OUTCOME, TRADE, Fill
from edgefed_protocol.identity.tls import MAX_MESSAGE_BYTES
from edgefed_protocol.wire.cloud_pb2 import ToNode

# Half of a message, which leaves room for signatures and for the slots queued before it.
MAX_SLOT_BYTES = MAX_MESSAGE_BYTES // 2


def encode_rows(*tables: np.ndarray) -> list[bytes]:
    """The tables that are to travel in one message."""
    require_one_message(sum(table.nbytes for table in tables))
    return [table.tobytes() for table in tables]


def require_one_message(size_bytes: int) -> None:
    if size_bytes > MAX_SLOT_BYTES:
        raise RunError(
            f"A slot needs a message of {size_bytes / 2**20:,.0f} MiB, and the limit is "
            f"{MAX_SLOT_BYTES / 2**20:.0f}. Use fewer replicas or users, smaller caches, or "
            "--runtime inline."
        )


def decode_order(data: bytes, replicas: int, kinds: int) -> np.ndarray:
    """Raises ValueError if these are not the rows of an order."""
    rows = _rows(data, ORDER)
    if not is_valid_order(rows, replicas, kinds):
        raise ValueError("the order's rows are out of range or out of order")
    return rows


def encode_fill(fill: Fill) -> ToNode:
    outcomes, trades, nearby = encode_rows(*fill)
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
    fits = True
    for row in outcomes:
        fits &= row.outcome <= OFFLOADED
    for trade in trades:
        fits &= max(trade.buyer, trade.seller) < nodes
        fits &= trade.replica < replicas and trade.task < kinds
    for entry in nearby:
        fits &= entry.replica < replicas and entry.task < kinds
    return fits
