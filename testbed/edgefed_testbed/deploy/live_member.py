"""Being one member of a live network, in a container or on a bare host."""

import signal
import sys
from contextlib import suppress
from functools import partial

from edgefed_node.live.node import Ports, stopping_time_s
from edgefed_protocol.identity.member import Member
from edgefed_testbed.launch.supervisor import Supervisor
from edgefed_testbed.live.members import serve_live_member

WATCH_EVERY_S = 0.5


def serve_until_stopped(member: Member, ports: Ports) -> None:
    """After SIGTERM or Ctrl-C, a node answers the requests in hand and settles before it ends."""
    name = member.keys.name
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    member.out.mkdir(parents=True, exist_ok=True)
    with Supervisor(member.run, member.folder / "processes.json") as supervisor:
        with suppress(KeyboardInterrupt):
            supervisor.start_service(name, partial(serve_live_member, member, ports))
            print(f"{name}: serving.", file=sys.stderr)
            while True:
                supervisor.watch(WATCH_EVERY_S)
        supervisor.stop([name], stopping_time_s(member.world.scenario))
    print(f"{name}: stopped.", file=sys.stderr)
