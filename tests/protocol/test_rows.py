"""Compiled code checks no index, so every number from the wire must be checked before it."""

import numpy as np
import pytest

from edgefed.market.messages import NEARBY, ORDER, OUTCOME, TRADE, Fill
from edgefed_protocol.rows import decode_fill, decode_order, encode_fill

NODES, REPLICAS, KINDS = 3, 2, 10


@pytest.mark.parametrize(
    ("table", "field", "limit"),
    [
        ("outcomes", "outcome", 6),
        ("trades", "buyer", NODES),
        ("trades", "seller", NODES),
        ("trades", "replica", REPLICAS),
        ("trades", "task", KINDS),
        ("nearby", "replica", REPLICAS),
        ("nearby", "task", KINDS),
    ],
)
def test_a_fill_is_refused_from_the_first_value_out_of_range(table, field, limit):
    def decode(value):
        fill = Fill(np.zeros(2, OUTCOME), np.zeros(2, TRADE), np.zeros(2, NEARBY))
        getattr(fill, table)[field][1] = value
        return decode_fill(encode_fill(fill), np.zeros(2, ORDER), NODES, REPLICAS, KINDS)

    assert getattr(decode(limit - 1), table)[field][1] == limit - 1
    with pytest.raises(ValueError, match="out of range"):
        decode(limit)


@pytest.mark.parametrize(
    "wrong",
    [
        {"replica": REPLICAS},
        {"task": KINDS},
        {"replica": 0},  # the same row twice
        {"requests": 0},  # neither cached nor requested
        {"link_weight": 0},
        {"link_weight": np.inf},
        {"link_weight": np.nan},
    ],
)
def test_an_order_with_one_wrong_field_is_refused(wrong):
    order = np.zeros(2, ORDER)
    order["replica"], order["task"], order["requests"] = [0, 1], KINDS - 1, 1
    order["link_weight"] = 1
    assert decode_order(order.tobytes(), REPLICAS, KINDS).tolist() == order.tolist()
    for field, value in wrong.items():
        order[field][1] = value
    with pytest.raises(ValueError, match="out of range or out of order"):
        decode_order(order.tobytes(), REPLICAS, KINDS)
