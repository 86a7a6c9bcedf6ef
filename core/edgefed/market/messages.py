"""The tables that one slot is made of. They are the same in memory and on the wire.

A node's rows are the tasks that it caches or was asked for, sorted by replica and then by task,
so the size of a slot never depends on the size of the catalogue.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# How a row was served. The last three are also the kinds of trade.
IDLE, HIT, COMPUTED, SHARED, JOINED, OFFLOADED = range(6)
OUTCOME_NAMES = ("idle", "hit", "computed", "shared", "joined", "offloaded")

# What a node tells the broker.
ORDER = np.dtype(
    [
        ("task", "<u4"),
        ("requests", "<u4"),
        ("replica", "<u2"),
        ("cached", "?"),
        ("keep", "?"),  # cached in the next slot
        ("offload", "?"),
        ("link_weight", "<f8"),
    ]
)

# The broker's answer to each row of an order.
OUTCOME = np.dtype(
    [
        ("outcome", "u1"),
        ("price", "<i8"),  # micro-credits
        ("transfer_s", "<f8"),
    ]
)

# A slot's trades are sorted by seller, replica, buyer and task.
TRADE = np.dtype(
    [
        ("kind", "u1"),
        ("replica", "<u2"),
        ("buyer", "<u2"),
        ("seller", "<u2"),
        ("task", "<u4"),
        ("size", "<i8"),  # result bits if shared, otherwise cycles
        ("q", "<u2"),  # thousandths of the seller's requests that were for this task
        ("price", "<i8"),  # micro-credits
        ("candidates", "<u8"),  # bit i is the buyer's i-th neighbour; the seller is among them
    ]
)

# What a node learns of its neighbours, summed so that it names none of them.
NEARBY = np.dtype(
    [
        ("task", "<u4"),
        ("replica", "<u2"),
        ("copies", "u1"),  # neighbours that will have it for sale in the next slot
        ("wanted", "u1"),  # neighbours that were asked for it and did not cache it
    ]
)


class Fill(NamedTuple):
    """What the broker returns to one node."""

    outcomes: np.ndarray  # OUTCOME, row for row with the order
    trades: np.ndarray  # TRADE: those that name the node as buyer, seller or candidate
    nearby: np.ndarray  # NEARBY, grouped by replica


def join_rows(tables: Sequence[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Concatenate tables. `np.concatenate` would spend longer comparing their fields."""
    return np.frombuffer(bytearray().join([table.view(np.uint8).data for table in tables]), dtype)


def take_rows(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Pick rows of a table. As plain bytes they are copied whole, and not field by field."""
    return table.view((np.void, table.itemsize)).take(places).view(table.dtype)
