"""Holding recorded prices against the contract, for either kind of book."""

import numpy as np

from edgefed.base.errors import InputError
from edgefed.contracts import Contract
from edgefed.market.messages import SHARED
from edgefed_protocol.log.records import LedgerError


def check_prices(contract: Contract, trades: np.ndarray) -> None:
    """`trades` is any table with a kind, size, q and price."""
    size, q = trades["size"].astype(np.int64), trades["q"].astype(np.int64)
    shared, prices = trades["kind"] == SHARED, np.empty(len(trades), np.int64)
    try:
        for rows, price in [(shared, contract.share_price), (~shared, contract.compute_price)]:
            if len(at := rows.nonzero()[0]):
                prices[at] = price(size[at], q[at])
    except InputError as error:
        raise LedgerError("a trade's size is too large for the contract to price") from error
    if len(wrong := (prices != trades["price"]).nonzero()[0]):
        index = wrong[0]
        raise LedgerError(
            f"trade {index} has the wrong price, {trades['price'][index]:,} micro-credits "
            f"where the contract gives {prices[index]:,}"
        )
