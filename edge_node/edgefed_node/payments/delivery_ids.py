"""Ids by which a seller recognises its own deliveries, without having to remember them."""

import hashlib
import hmac
import secrets

from edgefed_protocol.identity.keys import Keys
from edgefed_protocol.log.statements import Delivery

_HALF_BYTES = 8


class DeliveryIds:
    """An id is a random half, then a keyed hash of that half, the buyer and the terms."""

    def __init__(self, keys: Keys) -> None:
        # Ed25519 signatures are deterministic, so this secret is the same after a restart.
        self._secret = keys.sign(b"edgefed delivery ids v1\n")

    def with_new_id(self, buyer: int, delivery: Delivery) -> Delivery:
        return delivery._replace(id=self._id(secrets.token_bytes(_HALF_BYTES), buyer, delivery))

    def is_own(self, buyer: int, delivery: Delivery) -> bool:
        expected = self._id(delivery.id[:_HALF_BYTES], buyer, delivery)
        return hmac.compare_digest(delivery.id, expected)

    def _id(self, nonce: bytes, buyer: int, delivery: Delivery) -> bytes:
        terms = buyer.to_bytes(2) + delivery._replace(id=nonce).encode()
        return nonce + hashlib.blake2b(terms, key=self._secret, digest_size=_HALF_BYTES).digest()
