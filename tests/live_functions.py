"""Python functions for live nodes to serve in tests."""

import hashlib
import os
import time


def moody(call):
    print("Printing must not disturb the replies.")
    if call.path == "/raise":
        raise ValueError("a secret")
    if call.path == "/hang":
        time.sleep(600)
    if call.path == "/crash":
        os._exit(1)
    if call.path == "/text":
        return "not bytes"
    if call.path == "/huge":
        return bytes(10**6)
    return f"{call.path} {call.query} {call.body}".encode(), {"Content-Type": "text/plain"}


def digest(path):
    return hashlib.sha256(path.encode()).digest() * 8


def slow_digest(call):
    time.sleep(0.03)
    return digest(call.path)
