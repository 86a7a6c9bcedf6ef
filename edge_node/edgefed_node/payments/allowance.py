"""How much a seller lets each buyer take before that buyer has signed for it."""

import threading
import time
from typing import NamedTuple


class Debt(NamedTuple):
    micro: float
    at_s: float  # Unix time, so that it keeps shrinking across a restart


class Allowance:
    """A leaky bucket for each buyer. Any thread may use it.

    Answers that time out and crashes lose acknowledgements, so debts are slowly forgiven.
    Otherwise such losses would add up until an honest buyer was refused.
    """

    def __init__(self, limit_micro: int, refill_s: float, debts: dict[int, Debt]) -> None:
        self._limit_micro, self._refill_micro_per_s = limit_micro, limit_micro / refill_s
        self._debts, self._lock = debts, threading.Lock()
        self._refused_micro: dict[int, int] = {}  # the price of each buyer's last refused order

    def has_room(self, buyer: int) -> bool:
        """Whether an order like the last one refused, if any, would now be served."""
        return self._fits(self.owed_micro(buyer), self._refused_micro.get(buyer, 1))

    def charge(self, buyer: int, price_micro: int) -> bool:
        """Add to the buyer's debt, if it fits."""
        with self._lock:
            owed_micro = self.owed_micro(buyer)
            if not self._fits(owed_micro, price_micro):
                # Capped, so that one dear order does not shut out a buyer that owes little.
                self._refused_micro[buyer] = min(price_micro, self._limit_micro // 2)
                return False
            self._refused_micro.pop(buyer, None)
            self._debts[buyer] = Debt(owed_micro + price_micro, time.time())
            return True

    def credit(self, buyer: int, paid_micro: int) -> None:
        with self._lock:
            self._debts[buyer] = Debt(max(self.owed_micro(buyer) - paid_micro, 0), time.time())

    def owed_micro(self, buyer: int) -> float:
        micro, at_s = self._debts.get(buyer, (0, 0))
        return max(micro - self._refill_micro_per_s * max(time.time() - at_s, 0), 0)

    def debts(self) -> dict[int, Debt]:
        with self._lock:
            return dict(self._debts)

    def _fits(self, owed_micro: float, price_micro: int) -> bool:
        # A result dearer than the whole allowance can still be sold to a buyer that owes nothing.
        return owed_micro + price_micro <= self._limit_micro or not owed_micro
