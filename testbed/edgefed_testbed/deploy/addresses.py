"""Hosts and ports as users write them. They end up in certificates, scripts and nginx's file."""

import ipaddress
import re

from edgefed.base.errors import InputError

CLOUD_PORT, LEDGER_PORT, FLEET_PORT = 7451, 7452, 7453
CLIENTS_PORT, PEERS_PORT = 7460, 8460  # a live node's. On a shared host, plus the node's number


def is_ip(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return "%" not in host


def checked_host(text: str) -> str:
    host = text.strip().lower().removeprefix("[").removesuffix("]")
    is_name = re.fullmatch(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*[a-z_][a-z0-9_-]{0,62}", host)
    if not (is_ip(host) or is_name):
        raise ValueError(f"{text!r:.80} is not a host name or an IP address. Leave out any port.")
    return host


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def checked_address(text: str, option: str) -> str:
    host, _, port = text.rpartition(":")
    try:
        if 0 < int(port) < 2**16:
            return join(checked_host(host), int(port))
    except ValueError:
        pass
    raise InputError(f"{option} is '{text}', but it should be HOST:PORT, such as 10.0.0.5:7451.")


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)
