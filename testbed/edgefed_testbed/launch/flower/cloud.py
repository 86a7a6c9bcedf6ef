"""The cloud on Flower's runtime: a SuperLink, and a SuperExec that starts the ServerApp."""

import pkgutil
import secrets
from collections.abc import Mapping
from functools import partial

from edgefed_protocol.flower.compat import guard_superlink, start_run
from edgefed_protocol.identity.keys import CA_FILE, CERTIFICATE_FILE, CLOUD, TLS_KEY_FILE
from edgefed_protocol.identity.member import Member
from edgefed_testbed.launch.flower.admission import admitted_keys
from edgefed_testbed.launch.flower.programs import (
    bypass_proxy,
    flower_home,
    host_app,
    make_programs,
)
from edgefed_testbed.launch.flower.standby import with_standby
from edgefed_testbed.launch.supervisor import Supervisor

SUPERLINK = "superlink"
APPS = {"serverapp": "edgefed_server.app:app", "clientapp": "edgefed_node.app:app"}


def start_cloud(member: Member, supervisor: Supervisor, apps: Mapping[str, str]) -> str:
    """Start the processes `superlink` and `cloud`. Returns the SuperLink's loopback address."""
    token = secrets.token_urlsafe(32)  # for the Control API. It lives only in these forks' memory
    authority, wait_s = member.folder / CA_FILE, member.world.scenario.runtime.wait_s
    options = [
        *("--ssl-ca-certfile", authority),
        *("--ssl-certfile", member.folder / CERTIFICATE_FILE),
        *("--ssl-keyfile", member.folder / TLS_KEY_FILE),
        "--enable-supernode-auth",
        # With this and a SuperExec apart, the nodes' ids and the ServerApp outlive a SuperLink.
        *("--database", flower_home(member) / "superlink.sqlite"),
    ]
    address, superlink, superexec = make_programs(
        member, "flower-superlink", options, ["--root-certificates", authority]
    )

    def serve() -> None:
        if not member.run.played:
            bypass_proxy(address)
            start_run(address, authority, token, admitted_keys(member.folder), apps, wait_s)
            load_app = partial(pkgutil.resolve_name, apps["serverapp"])
            host_app(member, *with_standby(member, superexec, "flwr-serverapp", load_app))

    def serve_superlink() -> None:
        guard_superlink(token)
        superlink()

    supervisor.start_service(SUPERLINK, serve_superlink)
    supervisor.start(CLOUD, serve)
    return address
