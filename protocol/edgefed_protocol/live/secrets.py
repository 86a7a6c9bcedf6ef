"""The two secrets that live nodes share, and that neither the cloud nor the ledger is given."""

import secrets
from collections.abc import Iterable
from pathlib import Path

from edgefed_protocol.identity.keys import write_secret

TASK_KEY_FILE, TOKEN_FILE = "task.key", "client.token"


def write_node_secrets(node_folders: Iterable[Path]) -> None:
    contents = {name: secrets.token_hex(32).encode() for name in (TASK_KEY_FILE, TOKEN_FILE)}
    for folder in node_folders:
        for name, secret in contents.items():
            write_secret(folder / name, secret)


def read_task_key(node_folder: Path) -> bytes:
    return bytes.fromhex((node_folder / TASK_KEY_FILE).read_text("ascii"))


def read_token(node_folder: Path) -> str:
    """What clients must show to a node that listens beyond loopback."""
    return (node_folder / TOKEN_FILE).read_text("ascii").strip()
