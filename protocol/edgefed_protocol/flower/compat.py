"""Every use of Flower beyond its public API. Check this file when Flower's version changes.

Its HTTP clients take half a second to import, so the functions that need them import them.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

import httpx
import tomli_w
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import HEARTBEAT_DEFAULT_INTERVAL, Status
from flwr.common.constant import ErrorCode as ErrorCode
from flwr.common.serde import message_from_proto as message_from_proto
from flwr.common.serde import message_to_proto as message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2
from flwr.proto import message_pb2 as message_pb2
from flwr.supercore import telemetry
from flwr.supercore.task_identity import TaskIdentity as TaskIdentity

from edgefed.base.errors import RunError
from edgefed.base.storage import write_atomically
from edgefed_protocol.identity.member import VERSION

T = TypeVar("T")

RETRY_PAUSE_S = 0.5

# Flower reads its switch once, at import, and a user's module may have imported it before us.
telemetry.FLWR_TELEMETRY_ENABLED = "0"


def guard_superlink(token: str) -> None:
    """Make the SuperLink that this process will run refuse Control calls without the token.

    Whoever may call that API can run code on every node.
    """
    from unittest.mock import patch

    from flwr.common.constant import ACCESS_TOKEN_KEY
    from flwr.superlink.auth_plugin import NoOpControlAuthnPlugin
    from flwr.superlink.servicer.runtime import runtime_handlers

    class BearerToken(NoOpControlAuthnPlugin):
        def validate_tokens_in_metadata(self, metadata: Any) -> Any:
            given = dict(metadata).get(ACCESS_TOKEN_KEY, "")
            if secrets.compare_digest(given.encode(), token.encode()):
                return super().validate_tokens_in_metadata(metadata)
            return False, None

    # Through `patch`, which fails if a later Flower has renamed what is replaced.
    command = import_module("flwr.superlink.cli.flower_superlink")  # a function hides its name
    patch.object(command, "load_control_authn_plugin", BearerToken).start()
    # This route starts code with only an app's token.
    patch.object(runtime_handlers, "start_automation", _refuse).start()


def refuse_new_tasks() -> None:
    """In a SuperLink's or SuperNode's process: let no app's token start further programs."""
    from unittest.mock import patch

    patch("flwr.supercore.servicer.runtime.runtime_handlers.create_task", _refuse).start()


def hand_over_apps(start: Callable[[list[str]], object]) -> None:
    """In a SuperExec's process: give each app's command line to `start`, and run nothing."""
    from unittest.mock import patch

    module = "flwr.supercore.superexec.executor.subprocess_executor"
    patch(f"{module}.subprocess", Popen=lambda words, **_: start(words)).start()


def _refuse(*_: object) -> NoReturn:
    from flwr.supercore.error import ApiErrorCode, FlowerError

    raise FlowerError(ApiErrorCode.RUNTIME_TASK_CREATION_NOT_ALLOWED, "edgefed's apps start none.")


class _Bearer(NamedTuple):
    token: str

    def intercept(self, context: Any, call_next: Any) -> Any:
        context.request.headers["authorization"] = f"Bearer {self.token}"
        return call_next(context)


def start_run(
    address: str,
    authority: Path,
    token: str,
    public_keys: Mapping[str, str],
    apps: Mapping[str, str],
    patience_s: float,
) -> None:
    """Admit the nodes and start the apps, in place of any run left by an earlier life."""
    from flwr.supercore.control import ControlHttpClient

    bundle = _bundle(apps)
    trusted = authority.read_bytes()
    with ControlHttpClient.from_server_address(address, False, trusted, [_Bearer(token)]) as link:

        def start() -> None:
            nodes = link.ListNodes(control_pb2.ListNodesRequest()).nodes_info
            for name in sorted(public_keys.keys() - {node.name for node in nodes}):
                key = public_keys[name].encode()
                link.RegisterNode(control_pb2.RegisterNodeRequest(public_key=key, name=name))
            for run_id, run in link.ListRuns(control_pb2.ListRunsRequest()).run_dict.items():
                if run.status.status != Status.FINISHED:
                    link.StopRun(control_pb2.StopRunRequest(run_id=run_id))
            link.StartRun(control_pb2.StartRunRequest(fab=bundle))

        _persist(start, address, patience_s)


def release_lease(
    address: str, authority: Path, key: ec.EllipticCurvePrivateKey, id_file: Path, patience_s: float
) -> None:
    """Return once the SuperLink would accept a SuperNode with this key.

    It refuses one for 60 s after its predecessor was killed, unless that one signs off. Signing
    off takes the node's id, which only signing on reveals, so the id is kept in a file.
    """
    from flwr.supercore.primitives.asymmetric import public_key_to_bytes
    from flwr.supernode.fleet_http_client import FleetHttpClient
    from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

    signer = NodeAuthHttpInterceptor(key, key.public_key())
    sign_on = fleet_pb2.ActivateNodeRequest(
        public_key=public_key_to_bytes(key.public_key()),
        heartbeat_interval=HEARTBEAT_DEFAULT_INTERVAL,
    )
    trusted = authority.read_bytes()
    with FleetHttpClient.from_server_address(address, False, trusted, [signer]) as link:

        def sign_off() -> None:
            link.DeactivateNode(fleet_pb2.DeactivateNodeRequest(node_id=int(id_file.read_text())))

        def release() -> None:
            with suppress(FileNotFoundError, httpx.HTTPStatusError):
                return sign_off()
            write_atomically(id_file, str(link.ActivateNode(sign_on).node_id).encode())
            return sign_off()

        _persist(release, address, patience_s)


def _bundle(apps: Mapping[str, str]) -> fab_pb2.Fab:
    """A Flower app with no code of its own: it names apps that every member has installed."""
    from flwr.cli.build import build_fab_from_files

    project = {
        "project": {"name": "edgefed", "version": VERSION},
        "tool": {"flwr": {"app": {"publisher": "edgefed", "components": dict(apps)}}},
    }
    content, _ = build_fab_from_files({"pyproject.toml": tomli_w.dumps(project).encode()})
    return fab_pb2.Fab(hash_str=hashlib.sha256(content).hexdigest(), content=content)


def _persist(call: Callable[[], T], address: str, patience_s: float) -> T:
    deadline_s = time.monotonic() + patience_s
    while True:
        try:
            return call()
        except httpx.HTTPError as error:
            if time.monotonic() > deadline_s:
                raise RunError(
                    f"The SuperLink at {address} could not be used for {patience_s:g} s "
                    f"({str(error).partition(' for url')[0]}). Check that the cloud is running, "
                    "that both have keys of the same run, and that their clocks agree."
                ) from None
        time.sleep(RETRY_PAUSE_S)
