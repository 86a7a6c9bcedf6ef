"""Staying in touch with a cloud that may be restarted at any time."""

import time

import grpc

from edgefed.base.errors import RunError
from edgefed_protocol.wire.cloud_pb2 import Nothing
from edgefed_protocol.wire.cloud_pb2_grpc import CloudStub

RECONNECT_PAUSE_S = 0.1
DISPLACED = "the same node connected again"


def reach_cloud(channel: grpc.Channel, patience_s: float) -> None:
    try:
        grpc.channel_ready_future(channel).result(patience_s)
    except grpc.FutureTimeoutError:
        raise RunError(
            f"The cloud could not be reached for {patience_s:g} s. Check that it is running, "
            "that its address is right, and that both have keys of the same run."
        ) from None


def await_end(channel: grpc.Channel, patience_s: float) -> None:
    """Return once the cloud says that the run is over."""
    while True:
        reach_cloud(channel, patience_s)
        try:
            CloudStub(channel).AwaitEnd(Nothing())
            return
        except grpc.RpcError:
            time.sleep(RECONNECT_PAUSE_S)
