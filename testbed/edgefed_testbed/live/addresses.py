"""live.json: where a live network's clients find its nodes."""

import http.client
import json
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec
from yarl import URL

from edgefed.base.errors import InputError
from edgefed.base.storage import write_atomically
from edgefed_protocol.live import HEALTH_PATH

ADDRESSES_FILE = "live.json"


class NodeAddress(msgspec.Struct):
    node: int
    url: str


class Addresses(msgspec.Struct, kw_only=True):
    version: Literal[1] = 1
    nodes: list[NodeAddress]
    token_file: str | None = None  # from this file's folder; None if the nodes demand no token

    def client_headers(self, folder: Path) -> dict[str, str]:
        if self.token_file is None:
            return {}
        return {"Authorization": f"Bearer {(folder / self.token_file).read_text('ascii').strip()}"}


def write_addresses(folder: Path, addresses: Addresses) -> None:
    text = msgspec.json.format(msgspec.json.encode(addresses), indent=1)
    write_atomically(folder / ADDRESSES_FILE, text + b"\n")


def read_addresses(folder: Path) -> Addresses:
    path = folder / ADDRESSES_FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Addresses)
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', error)}. "
            "Name the --out folder of an `edgefed live` that has printed its addresses."
        ) from None


def is_ready(addresses: Addresses, folder: Path) -> bool:
    """Whether every node answers, and has heard from all its neighbours."""
    for address in addresses.nodes:
        url = URL(address.url)
        try:
            with closing(http.client.HTTPConnection(str(url.host), url.port, 1)) as connection:
                connection.request("GET", HEALTH_PATH, headers=addresses.client_headers(folder))
                health = json.load(connection.getresponse())
            if not health["cloud_connected"] or health["silent_neighbours"]:
                return False
        except (OSError, http.client.HTTPException, ValueError, LookupError):
            return False
    return True
