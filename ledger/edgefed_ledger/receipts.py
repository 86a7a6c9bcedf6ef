"""Receipts: proof of one trade, from either kind of book, that needs only the genesis to check."""

from typing import Any

from edgefed_ledger.deliveries.reader import LiveReader
from edgefed_ledger.deliveries.receipts import LiveReceipt, check_live_receipt, make_live_receipt
from edgefed_ledger.trades.reader import Reader
from edgefed_ledger.trades.receipts import Receipt, check_trade_receipt, make_trade_receipt
from edgefed_protocol.log.genesis import Genesis, LiveGenesis


def make_receipt(
    reader: Reader | LiveReader, slot: int | None, trade: int
) -> Receipt | LiveReceipt:
    if isinstance(reader, LiveReader):
        return make_live_receipt(reader, slot, trade)
    return make_trade_receipt(reader, slot, trade)


def check_receipt(data: bytes, genesis: Genesis | LiveGenesis) -> dict[str, Any]:
    if isinstance(genesis, LiveGenesis):
        return check_live_receipt(data, genesis)
    return check_trade_receipt(data, genesis)
