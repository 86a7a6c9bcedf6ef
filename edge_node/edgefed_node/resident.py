"""Resident rounds: the node stays connected, and its ClientApp is fed from that stream."""

import logging
import time
from collections.abc import Callable

import grpc
from flwr.app import Message

from edgefed.base.errors import RunError
from edgefed_node.stream import Stream
from edgefed_protocol.flower.messages import decode_message, encode_message
from edgefed_protocol.reconnect import DISPLACED, RECONNECT_PAUSE_S, reach_cloud
from edgefed_protocol.wire.cloud_pb2 import FlowerMessage
from edgefed_protocol.wire.cloud_pb2_grpc import CloudStub

logger = logging.getLogger(__name__)

MAX_DISPLACED = 10


def attend(channel: grpc.Channel, handle: Callable[[Message], Message], patience_s: float) -> None:
    """Answer the cloud's messages until the run is over, reconnecting as often as it takes."""
    displaced = 0
    while True:
        reach_cloud(channel, patience_s)
        try:
            with Stream(CloudStub(channel).Attend) as stream:
                while (invitation := stream.receive()) is not None:
                    reply = handle(decode_message(invitation.message))
                    stream.send(FlowerMessage(message=encode_message(reply)))
            return
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.PERMISSION_DENIED:
                raise RunError(f"The cloud refused this node: {error.details()}") from None
            displaced += error.details() == DISPLACED
            if displaced > MAX_DISPLACED:
                raise RunError("Another process runs as this node. Stop one of the two.") from None
            logger.warning("Reconnecting to the cloud: %s", error.details())
            time.sleep(RECONNECT_PAUSE_S)
