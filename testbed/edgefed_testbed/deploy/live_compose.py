"""What docker-compose.live.yml adds to the steps: the nodes' addresses, a load, and the end."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from edgefed.base.errors import InputError, RunError
from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario, load_scenario
from edgefed.world import World
from edgefed_protocol.identity.keys import node_name, write_secret
from edgefed_protocol.live.secrets import TOKEN_FILE
from edgefed_protocol.live.traffic import read_traffic
from edgefed_testbed.deploy.addresses import CLIENTS_PORT
from edgefed_testbed.live.addresses import Addresses, NodeAddress, is_ready, write_addresses
from edgefed_testbed.live.conclude import conclude_live, print_summary
from edgefed_testbed.live.example import EXAMPLE_SCENARIO
from edgefed_testbed.live.example.visitors import schedule_visits
from edgefed_testbed.live.load import send_all
from edgefed_testbed.live.page import saving_sentence

LIVE_FILE = "docker-compose.live.yml"
PREFIX_VARIABLE = "EDGEFED_PORT_PREFIX"  # a node's port on the host is this and then its number
POLL_S = 0.5
FIGURES_ARRIVE_S = 4.0  # nodes post theirs every second, and the cloud saves them every two


def check_file(scenario: Scenario) -> None:
    if scenario.functions and PREFIX_VARIABLE not in os.environ:
        raise InputError(
            "A scenario with [functions] is served by: "
            f"docker compose -f docker-compose.yml -f {LIVE_FILE} up"
        )
    if PREFIX_VARIABLE in os.environ and not scenario.functions:
        raise InputError(f"The scenario has no [functions] to serve. Leave {LIVE_FILE} out.")


def announce(run: RunFolder, world: World, node_volume: Path, on_host: Path) -> None:
    """Leave the addresses and the token where the host's clients and `edgefed replay` find them."""
    write_secret(run.path / TOKEN_FILE, (node_volume / TOKEN_FILE).read_bytes())
    (run.path / TOKEN_FILE).chmod(0o640)  # the members' group, for the example's visitors
    prefix = os.environ[PREFIX_VARIABLE]
    nodes = [NodeAddress(n, f"http://127.0.0.1:{prefix}{n}") for n in range(world.nodes)]
    write_addresses(run.path, Addresses(nodes=nodes, token_file=TOKEN_FILE))
    for address in nodes:
        print(f"Node {address.node}: {address.url}")
    print(f"Clients must send the bearer token in {on_host / TOKEN_FILE}.")


def await_nodes(addresses: Addresses, folder: Path, wait_s: float) -> None:
    deadline_s = time.monotonic() + wait_s
    while not is_ready(addresses, folder):
        if time.monotonic() > deadline_s:
            raise RunError(
                f"The nodes did not come up in {wait_s:g} s. See their containers' logs."
            )
        time.sleep(POLL_S)


def is_example(scenario: Scenario) -> bool:
    def served(each: Scenario) -> dict[str, str | None]:
        return {name: function.python for name, function in each.functions.items()}

    return served(scenario) == served(load_scenario(EXAMPLE_SCENARIO))


def visit_example(world: World, run: RunFolder, seconds: float) -> None:
    """Send the example its load. A user's own functions get none."""
    if not is_example(world.scenario):
        return
    urls = [f"http://{node_name(node)}:{CLIENTS_PORT}" for node in range(world.nodes)]
    nodes = [NodeAddress(*numbered) for numbered in enumerate(urls)]
    addresses = Addresses(nodes=nodes, token_file=TOKEN_FILE)
    await_nodes(addresses, run.path, world.scenario.runtime.wait_s)
    print(f"Sending requests for {seconds:g} s.")
    send_all(schedule_visits(urls, seconds), addresses.client_headers(run.path))
    time.sleep(FIGURES_ARRIVE_S)
    print(saving_sentence(read_traffic(run.path).totals.measures()))
    print("The nodes go on serving. Stop them with Ctrl-C, which audits the ledger.")


def conclude_when_stopped(world: World, run: RunFolder, on_host: Path) -> None:
    """Every member depends on this step, so Compose stops it last."""
    with suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            signal.pause()
    print_summary(conclude_live(world, run), RunFolder(on_host))
