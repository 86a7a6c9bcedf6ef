"""A live node's payments. It does no networking: the caller carries its messages."""

from edgefed_node.payments.payments import Payments, Purchase
from edgefed_node.payments.settlement import MAX_MESSAGE_BYTES, Refused

__all__ = ["MAX_MESSAGE_BYTES", "Payments", "Purchase", "Refused"]
