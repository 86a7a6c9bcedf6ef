"""Being one member of a run, in a container or on a bare host."""

import sys
import time
from contextlib import ExitStack
from functools import partial

from edgefed.base.errors import RunError
from edgefed.base.storage import write_atomically
from edgefed_node.live.node import Ports
from edgefed_protocol.identity.keys import CLOUD, LEDGER
from edgefed_protocol.identity.member import Member
from edgefed_testbed.deploy.gate import find_nginx, gate
from edgefed_testbed.deploy.live_member import serve_until_stopped
from edgefed_testbed.deploy.packing import CODE, FINISHED
from edgefed_testbed.launch.flower.cloud import APPS, start_cloud
from edgefed_testbed.launch.flower.node import await_end_of_run, serve_node
from edgefed_testbed.launch.local import serve_member
from edgefed_testbed.launch.locking import locked
from edgefed_testbed.launch.progress import Progress
from edgefed_testbed.launch.supervisor import Supervisor

WATCH_EVERY_S = 0.5
LOG_LINES_SHOWN = 30


def serve(member: Member, fleet_address: str, ports: Ports) -> None:
    """Return when the run is over. Started again, a member carries on from its checkpoints."""
    if (member.folder / FINISHED).exists():
        print("This member has nothing left to do.", file=sys.stderr)
        return
    name, run, started_s = member.keys.name, member.run, time.monotonic()
    sys.path.append(str(member.folder / CODE))
    with locked(member.folder, f"{name} is already running from {member.folder}."):
        if member.world.scenario.functions:
            serve_until_stopped(member, ports)
            return
        if not run.played:
            print(f"{name}: starting.", file=sys.stderr)
            _supervise(member, fleet_address)
        if name == CLOUD:
            write_atomically(run.wall_time, str(time.monotonic() - started_s).encode())
        (member.folder / FINISHED).touch()
    print(f"{name}: the run is over.", file=sys.stderr)


def _supervise(member: Member, fleet_address: str) -> None:
    name, run = member.keys.name, member.run
    member.out.mkdir(parents=True, exist_ok=True)
    with Supervisor(run, member.folder / "processes.json") as supervisor, ExitStack() as stack:
        last = _start(member, fleet_address, supervisor)
        progress = name == CLOUD and stack.enter_context(Progress(run, member.world.scenario))
        while supervisor.is_running(last):
            if progress:
                progress.update()
                run.log(CLOUD).touch()  # a sign of life for those who see only the run's folder
            try:
                supervisor.watch(WATCH_EVERY_S)
            except RunError:
                # A container's log files are hard to get at once it has stopped.
                if not progress:
                    lines = run.log(name).read_text(errors="replace").splitlines()
                    print(*lines[-LOG_LINES_SHOWN:-1], sep="\n", file=sys.stderr)
                raise


def _start(member: Member, fleet_address: str, supervisor: Supervisor) -> str:
    """Start the member's processes, and name the one that ends with the run."""
    name = member.keys.name
    if name == LEDGER:
        supervisor.start_service(LEDGER, partial(serve_member, member))
        supervisor.start("lookout", partial(await_end_of_run, member))
        return "lookout"
    if name == CLOUD:
        find_nginx()
        superlink = start_cloud(member, supervisor, APPS)
        supervisor.start_service("gate", gate(member, fleet_address, superlink))
    else:
        supervisor.start(name, partial(serve_node, member, fleet_address))
    return name
