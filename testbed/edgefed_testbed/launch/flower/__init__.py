"""The `flower` runtime: the same apps, started by Flower's SuperLink and SuperNodes."""

from functools import partial

from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_protocol.identity.keys import LEDGER
from edgefed_testbed.launch.flower.admission import issue_supernode_keys
from edgefed_testbed.launch.flower.cloud import APPS, start_cloud
from edgefed_testbed.launch.flower.node import serve_node
from edgefed_testbed.launch.local import compile_once, loopback_members, serve_member
from edgefed_testbed.launch.supervisor import Supervisor


def start_flower(world: World, run: RunFolder, supervisor: Supervisor) -> None:
    """Start every member on loopback. The run is over when the process named `cloud` ends."""
    issue_supernode_keys(run, world.nodes)
    ledger, cloud, *nodes = loopback_members(world, run).values()
    supervisor.start_service(LEDGER, partial(serve_member, ledger))
    superlink = start_cloud(cloud, supervisor, APPS)
    compile_once(world, nodes[0])
    for node in nodes:
        supervisor.start(node.keys.name, partial(serve_node, node, superlink))
