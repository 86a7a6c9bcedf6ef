"""A run's members and their keys: one folder each, made once, from a CA that is then forgotten."""

import datetime
import ipaddress
import json
import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import nacl.bindings
import nacl.exceptions
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from edgefed.base.errors import InputError

LEDGER, CLOUD = "ledger", "cloud"
CA_FILE, CERTIFICATE_FILE, TLS_KEY_FILE = "ca.pem", "tls.pem", "tls.key"
SIGNING_KEY_FILE = "signing.key"
SIGNATURE_BYTES = 64

_KEY_VERSION = 1
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def node_name(node: int) -> str:
    return f"node-{node}"


def node_index(member: str | None) -> int | None:
    """The number in a node's name, or None for any other member."""
    prefix, _, number = (member or "").partition("-")
    return int(number) if prefix == "node" and number.isdecimal() and len(number) < 9 else None


@dataclass(frozen=True)
class Keys:
    """One member's secrets: an Ed25519 key for what it signs, and the folder with its TLS files."""

    name: str
    public_key: bytes
    _secret_key: bytes = field(repr=False)
    folder: Path = Path()

    @classmethod
    def from_seed(cls, name: str, seed: bytes, folder: Path = Path()) -> "Keys":
        return cls(name, *nacl.bindings.crypto_sign_seed_keypair(seed), folder)

    def sign(self, message: bytes) -> bytes:
        return nacl.bindings.crypto_sign(message, self._secret_key)[:SIGNATURE_BYTES]


def is_signed(public_key: bytes, message: bytes, signature: bytes) -> bool:
    if len(signature) != SIGNATURE_BYTES:
        return False
    try:
        nacl.bindings.crypto_sign_open(signature + message, public_key)
    except nacl.exceptions.BadSignatureError:
        return False
    return True


def load_keys(folder: Path) -> Keys:
    try:
        stored = json.loads((folder / SIGNING_KEY_FILE).read_bytes())
        if stored["version"] != _KEY_VERSION:
            raise ValueError(f"they have format version {stored['version']}")
        return Keys.from_seed(stored["name"], bytes.fromhex(stored["seed"]), folder)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read the keys in {folder}: {error}. Give the folder made for this member."
        ) from error


def make_keys(
    folder: Path, nodes: int, hosts: Mapping[str, Iterable[str]] | None = None
) -> dict[str, bytes]:
    """Write `folder`/NAME for the ledger, the cloud and each node. Returns their public keys.

    `hosts` gives further names and IP addresses for the certificates of `ledger` and `cloud`.
    """
    names = [LEDGER, CLOUD, *map(node_name, range(nodes))]
    if used := [name for name in names if (folder / name / SIGNING_KEY_FILE).exists()]:
        raise InputError(f"{folder / used[0]} already holds keys. Choose another folder.")
    aliases = {
        name: _aliases([name, *_LOOPBACK, *(hosts or {}).get(name, ())]) for name in (LEDGER, CLOUD)
    }
    authority = _Authority()
    public_keys = {}
    for name in names:
        tls_key, certificate = authority.issue(name, aliases.get(name) or _aliases([name]))
        seed = secrets.token_bytes(32)
        signing_key = json.dumps({"version": _KEY_VERSION, "name": name, "seed": seed.hex()})
        own = folder / name
        own.mkdir(0o700, parents=True, exist_ok=True)
        (own / CA_FILE).write_bytes(authority.certificate)
        (own / CERTIFICATE_FILE).write_bytes(certificate)
        write_secret(own / TLS_KEY_FILE, tls_key)
        write_secret(own / SIGNING_KEY_FILE, signing_key.encode())
        public_keys[name] = Keys.from_seed(name, seed).public_key
    return public_keys


def write_secret(path: Path, data: bytes) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def _aliases(hosts: list[str]) -> list[x509.GeneralName]:
    aliases: list[x509.GeneralName] = []
    for host in dict.fromkeys(hosts):
        try:
            aliases.append(x509.IPAddress(ipaddress.ip_address(host)))
        except ValueError:
            if not host.isascii():
                raise InputError(f"Write the host name '{host}' in its xn-- form.") from None
            aliases.append(x509.DNSName(host))
    return aliases


class _Authority:
    """A certificate authority whose key is never written, so nobody can add a member later."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(f"edgefed run {secrets.token_hex(8)}")
        self.certificate = self._sign(self._name, self._key, [], is_authority=True)

    def issue(self, name: str, aliases: list[x509.GeneralName]) -> tuple[bytes, bytes]:
        """A key and its certificate, which is valid for a client and, under `aliases`, a server."""
        key = ec.generate_private_key(ec.SECP256R1())
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        names = x509.SubjectAlternativeName(aliases)
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        extensions = [x509.ExtendedKeyUsage(uses), names]
        return pem, self._sign(_subject(name), key, extensions, is_authority=False)

    def _sign(
        self,
        subject: x509.Name,
        key: ec.EllipticCurvePrivateKey,
        extensions: list[x509.ExtensionType],
        *,
        is_authority: bool,
    ) -> bytes:
        now = datetime.datetime.now(datetime.UTC)
        usage = x509.KeyUsage(
            digital_signature=True,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=is_authority,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        builder = (
            x509.CertificateBuilder(self._name, subject, key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=2))  # hosts' clocks differ
            .not_valid_after(now + datetime.timedelta(days=3650))
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(usage, critical=True)
        )
        for extension in [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ]:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
