"""A node's part in candidate consensus: check the trades that name it, then sign once a slot."""

import numpy as np

from edgefed.base.errors import InputError
from edgefed.market.messages import Fill
from edgefed.market.vote import Objections, check_trades
from edgefed.world import World
from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.genesis import Genesis
from edgefed_protocol.log.records import REJECTION, LedgerError, encode_trades, endorsed_message


class Endorser:
    def __init__(self, world: World, genesis: Genesis, keys: Keys) -> None:
        genesis.check_world(world)
        if keys.public_key not in genesis.node_keys:
            raise InputError(f"The keys of {keys.name} belong to no node of this run's genesis.")
        self._world, self._node = world, genesis.node_keys.index(keys.public_key)
        self._ledger_id, self._keys = genesis.id, keys

    def endorse(self, attempt: int, slot: int, order: np.ndarray, fill: Fill) -> bytes:
        """Check the fill against the order, and sign the verdict."""
        if len(fill.outcomes) != len(order):
            raise LedgerError(f"The broker's fill for slot {slot} does not match the order.")
        objections = check_trades(self._world, self._node, order, fill)
        return self.sign(attempt, slot, fill.trades, objections)

    def sign(self, attempt: int, slot: int, trades: np.ndarray, objections: Objections) -> bytes:
        """A signature and the list of trades rejected; or nothing, if no trade names this node."""
        if not len(trades):
            return b""
        rejections = b""
        if len(places := np.flatnonzero(objections.causes)):
            columns = [places, objections.causes[places], objections.quotes[places]]
            rejections = np.rec.fromarrays(columns, dtype=REJECTION).tobytes()
        records = encode_trades(trades)
        message = endorsed_message(self._ledger_id, attempt, slot, records, rejections)
        return self._keys.sign(message) + rejections
