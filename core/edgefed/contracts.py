"""Price rules. One contract serves the broker, the nodes, the ledger and the auditor."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from functools import cache
from typing import ClassVar

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.guard import blame, is_built_in, read_only
from edgefed.base.plugins import PluginKind, load_class

MICRO = 10**6  # micro-credits in a credit
FULL_Q = 1000  # q of a seller that was asked for nothing else
MAX_PRICE = 10**11  # micro-credits: ten million such trades still fit 64-bit money
_FACTOR_ONE = 10**9
_INT64_MAX = 2**63 - 1

BUILT_IN = {"paper": "edgefed.contracts:PaperContract", "flat": "edgefed.contracts:FlatContract"}


class Contract(ABC):
    """A pure rule from a trade's size and the seller's interest to whole micro-credits.

    It must give the same integers on every machine, so keep floating point out of it. Raise
    `version` whenever a price changes: ledgers pin the name and the version.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1

    def __init__(self, share_credits_per_bit: float, compute_credits_per_cycle: float) -> None:
        self.share_credits_per_bit = share_credits_per_bit
        self.compute_credits_per_cycle = compute_credits_per_cycle

    @abstractmethod
    def share_price(self, result_bits: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Prices of cached results. Arguments and result are int64 [trade]; q is 0 to 1,000."""

    @abstractmethod
    def compute_price(self, cycles: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Prices of joined or offloaded tasks, in the same form."""


class PaperContract(Contract):
    """Eqs. 2 and 6: weight × size × exp(−q / 1000), so a seller's favourites are cheaper."""

    name = "paper"

    def __init__(self, share_credits_per_bit: float, compute_credits_per_cycle: float) -> None:
        super().__init__(share_credits_per_bit, compute_credits_per_cycle)
        self.factors = np.array(_all_factors(self.factor), np.int64)
        self._share_rate = _micro_rate(share_credits_per_bit)
        self._compute_rate = _micro_rate(compute_credits_per_cycle)

    @staticmethod
    def factor(q: int) -> int:
        """The multiplier in billionths. `decimal` agrees between machines; `math.exp` need not."""
        exact = (Decimal(-q) / FULL_Q).exp() * _FACTOR_ONE
        return int(exact.to_integral_value(ROUND_HALF_UP))

    def share_price(self, result_bits: np.ndarray, q: np.ndarray) -> np.ndarray:
        return _price(result_bits, q, *self._share_rate, self.factors)

    def compute_price(self, cycles: np.ndarray, q: np.ndarray) -> np.ndarray:
        return _price(cycles, q, *self._compute_rate, self.factors)


class FlatContract(PaperContract):
    """The control: weight × size, whatever the seller's own users want."""

    name = "flat"

    @staticmethod
    def factor(q: int) -> int:
        return _FACTOR_ONE


class _Checked(Contract):
    """A user's contract, which is shown copies and whose prices are checked."""

    def __init__(self, own: Contract) -> None:
        super().__init__(own.share_credits_per_bit, own.compute_credits_per_cycle)
        self._own, self._kind = own, type(own).__name__
        if not (isinstance(getattr(own, "name", None), str) and type(own.version) is int):
            raise InputError(
                f"Give the contract {self._kind} a `name` in text and a whole `version`."
            )
        vars(self).update(name=own.name, version=own.version)

    def share_price(self, result_bits: np.ndarray, q: np.ndarray) -> np.ndarray:
        return self._ask("share_price", result_bits, q)

    def compute_price(self, cycles: np.ndarray, q: np.ndarray) -> np.ndarray:
        return self._ask("compute_price", cycles, q)

    def _ask(self, method: str, size: np.ndarray, q: np.ndarray) -> np.ndarray:
        with blame("contract", type(self._own)):
            prices = np.asarray(getattr(self._own, method)(read_only(size), read_only(q)))
        if prices.shape != size.shape or (prices.size and prices.dtype.kind not in "iu"):
            raise InputError(
                f"The contract {self._kind} must give one int64 price a trade, but its {method} "
                f"gave {prices.dtype} of shape {prices.shape} for {len(size)} trades."
            )
        if len(wrong := np.flatnonzero((prices < 0) | (prices > MAX_PRICE))):
            at = wrong[0]
            raise InputError(
                f"The contract {self._kind} gave a {method} of {prices[at]:,} micro-credits for "
                f"size {size[at]:,} and q {q[at]}. Keep prices from 0 to {MAX_PRICE:,}."
            )
        return prices.astype(np.int64)


def try_contract(contract: Contract, result_bits: int, cycles: int) -> None:
    """Price these sizes at every q, so that a mistake shows before a run starts."""
    q = np.arange(FULL_Q + 1)
    contract.share_price(np.full_like(q, result_bits), q)
    contract.compute_price(np.full_like(q, cycles), q)


def load_contract(
    name: str, share_credits_per_bit: float, compute_credits_per_cycle: float
) -> Contract:
    kind = load_class(PluginKind.CONTRACT, name, BUILT_IN, Contract)
    with blame("contract", kind):
        contract = kind(share_credits_per_bit, compute_credits_per_cycle)
    return contract if is_built_in(kind) else _Checked(contract)


@cache  # forked processes inherit it, which spares each a thousand decimal exponentials
def _all_factors(factor: Callable[[int], int]) -> tuple[int, ...]:
    return tuple(map(factor, range(FULL_Q + 1)))


def _micro_rate(credits_per_unit: float) -> tuple[int, int, int]:
    """Micro-credits per unit as an exact fraction, and the largest size that cannot overflow."""
    top, bottom = (Fraction(str(credits_per_unit)) * MICRO).as_integer_ratio()
    if max(top, bottom) > _INT64_MAX // 4:
        raise InputError(f"The price weight {credits_per_unit} has too many digits. Round it.")
    largest_base = _INT64_MAX // _FACTOR_ONE - 1
    return top, bottom, min(_INT64_MAX // 4, largest_base * bottom) // max(top, 1)


def _price(
    size: np.ndarray, q: np.ndarray, top: int, bottom: int, max_size: int, factors: np.ndarray
) -> np.ndarray:
    if size.min(initial=0) < 0 or size.max(initial=0) > max_size:
        raise InputError(
            "A price does not fit 64-bit money. Use smaller tasks, or smaller and rounder "
            "market.share_credits_per_bit and market.compute_credits_per_cycle."
        )
    if q.min(initial=0) < 0 or q.max(initial=0) > FULL_Q:
        raise InputError(f"A seller's interest q must be from 0 to {FULL_Q:,}.")
    size = size.astype(np.int64, copy=False)  # or 32-bit sizes would wrap below
    base = (2 * top * size + bottom) // (2 * bottom)  # size × top / bottom, with halves going up
    return (base * factors[q] + _FACTOR_ONE // 2) // _FACTOR_ONE
