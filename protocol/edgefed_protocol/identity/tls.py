"""Mutual TLS for gRPC: every connection is between two named members of one run."""

from typing import Any

import grpc

from edgefed.base.errors import RunError
from edgefed_protocol.identity.keys import CA_FILE, CERTIFICATE_FILE, TLS_KEY_FILE, Keys

MAX_MESSAGE_BYTES = 64 * 2**20
MAX_MODEL_BYTES = MAX_MESSAGE_BYTES - 2**20  # the rest is for its names and a round's measures

Options = list[tuple[str, int | str]]

_COMMON: Options = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    # A peer that was cut off closes nothing, so only pings reveal it.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Bookkeeping that we do not use, and that costs a tenth of a slot's round trip.
    ("grpc.enable_retries", 0),
    ("grpc.enable_channelz", 0),
]
SERVER_OPTIONS: Options = [
    *_COMMON,
    ("grpc.so_reuseport", 0),  # or a second server would silently share the port
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


def server_credentials(keys: Keys) -> grpc.ServerCredentials:
    authority, key, certificate = _tls_files(keys)
    return grpc.ssl_server_credentials([(key, certificate)], authority, require_client_auth=True)


def listen(server: Any, address: str, keys: Keys) -> int:
    """Bind a blocking or asyncio server that was made with SERVER_OPTIONS. Returns its port."""
    try:
        return int(server.add_secure_port(address, server_credentials(keys)))
    except RuntimeError as error:
        raise RunError(
            f"The {keys.name} cannot listen on {address}. "
            "The port is in use, or the address is not one of this host's."
        ) from error


def channel_credentials(keys: Keys) -> grpc.ChannelCredentials:
    return grpc.ssl_channel_credentials(*_tls_files(keys))


def channel_options(server: str) -> Options:
    """Options that accept only the member named `server`, at whatever address it is reached."""
    return [
        *_COMMON,
        ("grpc.ssl_target_name_override", server),
        ("grpc.enable_http_proxy", 0),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
        # A restarted container may come back at another address.
        ("grpc.dns_min_time_between_resolutions_ms", 500),
    ]


def open_channel(address: str, keys: Keys, server: str) -> grpc.Channel:
    return grpc.secure_channel(address, channel_credentials(keys), channel_options(server))


def open_aio_channel(address: str, keys: Keys, server: str) -> grpc.aio.Channel:
    return grpc.aio.secure_channel(address, channel_credentials(keys), channel_options(server))


def peer_name(context: Any) -> str | None:
    """The member whose certificate opened this call, on a blocking or asyncio server."""
    names = context.auth_context().get("x509_common_name")
    return names[0].decode() if names else None


def _tls_files(keys: Keys) -> list[bytes]:
    return [(keys.folder / name).read_bytes() for name in (CA_FILE, TLS_KEY_FILE, CERTIFICATE_FILE)]
