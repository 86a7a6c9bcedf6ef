"""The run's mutual TLS, for HTTP between live members."""

import ssl
from asyncio import BaseTransport

from edgefed_protocol.identity.keys import (
    CA_FILE,
    CERTIFICATE_FILE,
    TLS_KEY_FILE,
    Keys,
    node_index,
)


def server_context(keys: Keys) -> ssl.SSLContext:
    return _context(ssl.PROTOCOL_TLS_SERVER, keys)


def client_context(keys: Keys) -> ssl.SSLContext:
    """Pass the member's name as `server_hostname`, to accept it alone at whatever address."""
    return _context(ssl.PROTOCOL_TLS_CLIENT, keys)


def calling_node(connection: BaseTransport | None) -> int | None:
    """The node whose certificate opened this connection, or None for any other member."""
    certificate = (connection and connection.get_extra_info("peercert")) or {"subject": ()}
    return node_index(dict(part[0] for part in certificate["subject"]).get("commonName"))


def _context(side: ssl._SSLMethod, keys: Keys) -> ssl.SSLContext:
    context = ssl.SSLContext(side)  # trusts none of the system's authorities
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(keys.folder / CA_FILE)
    context.load_cert_chain(keys.folder / CERTIFICATE_FILE, keys.folder / TLS_KEY_FILE)
    return context
