"""The ledger's rules for one slot's trades: their form and their money."""

import numpy as np

from edgefed.contracts import FULL_Q
from edgefed.market.messages import OFFLOADED, SHARED
from edgefed.world.topology import NOBODY
from edgefed_protocol.log.records import LedgerError

MAX_MONEY = 2**62 - 1  # so that the sum of two amounts cannot wrap


def candidate_bits(neighbours: np.ndarray) -> np.ndarray:
    """uint64 [buyer, node]: the node's bit in that buyer's `candidates`, or 0 for a stranger."""
    bits = np.zeros((len(neighbours), len(neighbours)), np.uint64)
    buyers, places = np.nonzero(neighbours != NOBODY)
    bits[buyers, neighbours[buyers, places]] = np.uint64(1) << places.astype(np.uint64)
    return bits


def check_trades(
    trades: np.ndarray,
    bits: np.ndarray,  # from `candidate_bits`
    present: np.ndarray,  # [node], bool
    may_buy: np.ndarray,  # [replica, node], bool
) -> None:
    """Raise LedgerError for a trade that breaks a rule. Counting the vote relies on this check."""
    replicas, nodes = may_buy.shape
    kind, price = trades["kind"], trades["price"]
    replica, buyer, seller, task = (
        trades[name].astype(np.int64) for name in ("replica", "buyer", "seller", "task")
    )
    unknown = (kind < SHARED) | (kind > OFFLOADED) | (replica >= replicas)
    unknown |= np.maximum(buyer, seller) >= nodes
    unpriced = (trades["q"] > FULL_Q) | (trades["size"] <= 0) | (price < 0) | (price > MAX_MONEY)
    _refuse(unknown | unpriced, "has a kind, replica, node, size, q or price out of range")

    parties = (seller * replicas + replica) * nodes + buyer
    step = parties[1:] - parties[:-1]
    step = np.where(step, step, task[1:] - task[:-1])
    _refuse(step == 0, "repeats the one before it", first_index=1)
    _refuse(step < 0, "is out of order", first_index=1)

    candidates = trades["candidates"].copy()
    strangers = candidates & ~bits.sum(axis=1)[buyer]
    _refuse(
        (strangers != 0) | (candidates & bits.take(buyer * nodes + seller) == 0),
        "names a candidate that is not its buyer's neighbour, or a seller that is no candidate",
    )
    if not present.all():
        absentees = candidates & bits[:, ~present].sum(axis=1)[buyer]
        _refuse(~present[buyer] | (absentees != 0), "names a node that was absent")
    if not may_buy.all():
        _refuse(~may_buy[replica, buyer], "was bought by a node that had run out of credit")


def flows(trades: np.ndarray, prices: np.ndarray, replicas: int, nodes: int) -> np.ndarray:
    """int64 [2, replica, node]: what each node spends and earns if the trades cost `prices`."""
    totals = np.zeros((2, replicas * nodes), np.int64)
    row_starts = trades["replica"].astype(np.int64) * nodes
    prices = prices.copy()  # `add.at` is several times slower on a field of packed records
    np.add.at(totals[0], row_starts + trades["buyer"], prices)
    np.add.at(totals[1], row_starts + trades["seller"], prices)
    return totals.reshape(2, replicas, nodes)


def _refuse(faulty: np.ndarray, fault: str, first_index: int = 0) -> None:
    if np.count_nonzero(faulty):  # which is quicker than `any` on a few hundred
        raise LedgerError(f"trade {first_index + faulty.argmax()} {fault}")
