"""A contract of your own: the paper's prices, with a fixed fee on every trade.

From this folder:

    edgefed run --set market.contract=own_contract:FeeContract --out /tmp/fee
    edgefed ledger verify /tmp/fee --contract own_contract:FeeContract
"""

import numpy as np

from edgefed.contracts import PaperContract

FEE_MICRO = 5_000


class FeeContract(PaperContract):
    name = "fee"
    version = 1  # raise it whenever a price changes

    def share_price(self, result_bits: np.ndarray, q: np.ndarray) -> np.ndarray:
        return super().share_price(result_bits, q) + FEE_MICRO

    def compute_price(self, cycles: np.ndarray, q: np.ndarray) -> np.ndarray:
        return super().compute_price(cycles, q) + FEE_MICRO
