"""`edgefed live`: start every member on this machine, keep them running, and stop them in order."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from yarl import URL

from edgefed.base.errors import RunError
from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed.workloads.building import build_world
from edgefed.world import World
from edgefed_ledger.ledger import create_ledger
from edgefed_node.live.front import is_loopback
from edgefed_node.live.node import Ports, stopping_time_s
from edgefed_node.live.trial import try_out
from edgefed_protocol.identity.keys import CLOUD, LEDGER, node_name
from edgefed_protocol.live.secrets import TOKEN_FILE
from edgefed_protocol.log.genesis import load_live_genesis
from edgefed_testbed.launch.local import loopback_members
from edgefed_testbed.launch.locking import locked
from edgefed_testbed.launch.supervisor import Supervisor, free_ports
from edgefed_testbed.live.addresses import (
    ADDRESSES_FILE,
    Addresses,
    NodeAddress,
    is_ready,
    write_addresses,
)
from edgefed_testbed.live.conclude import conclude_live
from edgefed_testbed.live.members import provision_live, run_before_forking, serve_live_member
from edgefed_testbed.user_code import use_one_thread

_WATCH_EVERY_S = 0.1
_LOAD = "load"


def launch_live(
    scenario: Scenario,
    out: Path,
    on_ready: Callable[[Addresses], None],
    on_event: Callable[[dict[str, Any]], None],
    on_stop: Callable[[], None],
    load: Callable[[], object] | None = None,
) -> dict[str, Any]:
    """Serve until SIGINT or SIGTERM, or until `load` has run, and return the summary."""
    use_one_thread()
    world, run = build_world(scenario), RunFolder(out)
    if run_before_forking(world, _try_out_needs_torch):
        import_module("torch")  # once here, and not in each node
    out.mkdir(parents=True, exist_ok=True)
    with locked(out, f"A live network is still running in {out}."), _stop_signals() as signals:
        for stale in (run.summary, out / ADDRESSES_FILE):
            stale.unlink(missing_ok=True)
        provision_live(world, run)
        new_events = _NewEvents(run)
        with Supervisor(run) as supervisor:
            addresses = _start_members(world, run, supervisor)
            deadline_s = time.monotonic() + scenario.runtime.wait_s
            while not (signals or is_ready(addresses, out)):
                if time.monotonic() > deadline_s:
                    raise RunError(f"The nodes did not come up. Their logs are in {out / 'logs'}.")
                supervisor.watch(_WATCH_EVERY_S)
            if not signals:
                write_addresses(out, addresses)
                on_ready(addresses)
            if load and not signals:
                supervisor.start(_LOAD, load)
            while not signals and (load is None or supervisor.is_running(_LOAD)):
                supervisor.watch(_WATCH_EVERY_S)
                for event in new_events.take():
                    on_event(event)
            on_stop()
            _stop_members(world, supervisor)
        return conclude_live(world, run)


def _try_out_needs_torch(world: World) -> bool:
    try_out(world)
    return "torch" in sys.modules


class _NewEvents:
    """Follows events.jsonl from its present end, and reads it only when it has grown."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._taken, self._size_bytes = run, len(run.read_events()), 0

    def take(self) -> list[dict[str, Any]]:
        size_bytes = self._run.events.stat().st_size if self._run.events.exists() else 0
        if size_bytes == self._size_bytes:
            return []
        events = self._run.read_events()[self._taken :]
        self._taken, self._size_bytes = self._taken + len(events), size_bytes
        return events


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Collect the first SIGINT or SIGTERM. Another SIGINT stops everything at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    usual = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)


def _start_members(world: World, run: RunFolder, supervisor: Supervisor) -> Addresses:
    live, members = world.scenario.live, loopback_members(world, run)
    create_ledger(run.ledger, load_live_genesis(run.genesis), members[LEDGER].keys)
    for name in (LEDGER, CLOUD):
        supervisor.start_service(name, partial(serve_live_member, members[name], Ports()))

    ports = range(live.port, live.port + world.nodes) if live.port else free_ports(world.nodes)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(live.host, live.host)
    addresses = Addresses(nodes=[])
    for node, port in enumerate(ports):
        serve = partial(serve_live_member, members[node_name(node)], Ports(live.host, port))
        supervisor.start_service(node_name(node), serve)
        url = URL.build(scheme="http", host=host, port=port)
        addresses.nodes.append(NodeAddress(node, str(url)))
    if not is_loopback(live.host):
        addresses.token_file = str((run.members / node_name(0) / TOKEN_FILE).relative_to(run.path))
    return addresses


def _stop_members(world: World, supervisor: Supervisor) -> None:
    """Nodes first, since they settle through the cloud and the ledger."""
    supervisor.stop([_LOAD], grace_s=0)
    supervisor.stop(map(node_name, range(world.nodes)), stopping_time_s(world.scenario))
    supervisor.stop([CLOUD])
    supervisor.stop([LEDGER])
