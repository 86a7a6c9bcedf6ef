"""The keys by which Flower's SuperLink knows the run's nodes."""

import json
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed_protocol.identity.keys import CLOUD, node_name, write_secret

SUPERNODE_KEY_FILE = "supernode.key"
_ADMITTED_FILE = "supernodes.json"


def issue_supernode_keys(run: RunFolder, nodes: int) -> None:
    """Add a private key to each node's folder and the public ones to the cloud's, once."""
    admitted = run.members / CLOUD / _ADMITTED_FILE
    if admitted.exists():
        return
    public_keys = {}
    for name in map(node_name, range(nodes)):
        key = ec.generate_private_key(ec.SECP384R1())
        write_secret(
            run.members / name / SUPERNODE_KEY_FILE,
            key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, serialization.NoEncryption()),
        )
        public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        public_keys[name] = public.decode()
    write_atomically(admitted, json.dumps({"version": 1, "keys": public_keys}).encode())


def admitted_keys(cloud_folder: Path) -> dict[str, str]:
    return json.loads((cloud_folder / _ADMITTED_FILE).read_bytes())["keys"]


def load_supernode_key(node_folder: Path) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_ssh_private_key((node_folder / SUPERNODE_KEY_FILE).read_bytes(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key
