"""The program that a worker process runs: one Python function, one call at a time.

Calls arrive on standard input and replies leave on standard output, each as its length and then
its MessagePack. The first reply says why the function cannot be loaded, and is empty if it can.
"""

import os
import pkgutil
import struct
import sys
import traceback
from collections.abc import Callable
from typing import Any

import msgspec

from edgefed_protocol.live.calls import Call, Reply

LENGTH = struct.Struct(">Q")


def framed(message: object) -> bytes:
    data = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(data)) + data


def main(name: str) -> None:
    # The function may print or read, so the pipes move out of its way.
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: object) -> None:
        replies.write(framed(message))
        replies.flush()

    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        return send(f"{type(error).__name__}: {error}")
    send("" if callable(function) else "it is not a function")
    while length := calls.read(LENGTH.size):
        call = msgspec.msgpack.decode(calls.read(*LENGTH.unpack(length)), type=Call)
        send(_reply(function, call))
    return None


def _reply(function: Callable[[Call], Any], call: Call) -> Reply:
    try:
        result = function(call)
        body, headers = result if isinstance(result, tuple) else (result, {})
        if not isinstance(body, bytes | bytearray):
            raise TypeError(f"Return bytes, or bytes and a dict of headers, not {type(body)}.")
        return 200, [(str(name), str(value)) for name, value in headers.items()], bytes(body)
    except Exception:
        traceback.print_exc()  # to the node's log, since it may hold what clients should not see
        text = b"The function raised an exception. The node's log has it.\n"
        return 502, [("Content-Type", "text/plain")], text


if __name__ == "__main__":
    main(sys.argv[1])
