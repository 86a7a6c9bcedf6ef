"""A node's end of a two-way stream to the cloud."""

import queue
from contextlib import suppress
from typing import Any, Self

import grpc


class Stream:
    """`receive` raises grpc.RpcError if the stream broke, and returns None once it has ended."""

    def __init__(self, method: Any, **options: Any) -> None:
        self._outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._call = method(iter(self._outbox.get, None), **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._outbox.put(None)
        self._call.cancel()

    def send(self, message: Any) -> None:
        self._outbox.put(message)

    def receive(self) -> Any:
        return next(self._call, None)

    def finish(self) -> None:
        """Wait for the cloud to end the stream, well or badly."""
        with suppress(grpc.RpcError):
            self.receive()
