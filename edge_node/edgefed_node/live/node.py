"""A live node: its parts joined together, and the order in which they start and stop."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

from yarl import URL

from edgefed.scenario import Scenario
from edgefed.world.topology import NOBODY
from edgefed_node.live.buyer import Buyer
from edgefed_node.live.cache import Cache
from edgefed_node.live.checks import SpotChecks
from edgefed_node.live.courier import Courier
from edgefed_node.live.directory import Directory
from edgefed_node.live.front import Front, is_loopback
from edgefed_node.live.links import Links
from edgefed_node.live.monitoring import Monitor
from edgefed_node.live.policy_thread import PolicyThread
from edgefed_node.live.quotes import Quoter
from edgefed_node.live.request_log import RequestLog
from edgefed_node.live.resolver import Resolver
from edgefed_node.live.runner import Runner
from edgefed_node.live.seller import Seller
from edgefed_node.live.slots import Slots
from edgefed_node.live.table import TaskTable
from edgefed_node.live.tasks import TaskNamer
from edgefed_node.live.totals_file import TotalsFile
from edgefed_node.live.trial import warm_up
from edgefed_node.live.uplink import Uplink
from edgefed_node.payments import Payments
from edgefed_protocol.identity.keys import node_index
from edgefed_protocol.identity.member import Member
from edgefed_protocol.live import REQUEST_LOG_FILE
from edgefed_protocol.live.http_server import serving_http
from edgefed_protocol.live.messages import Gone, News, ReportEverything, Standing, ToNode
from edgefed_protocol.live.secrets import read_task_key, read_token
from edgefed_protocol.live.serving import in_background
from edgefed_protocol.live.tls import server_context
from edgefed_protocol.log.genesis import load_live_genesis

SETTLE_S = 5.0
_STANDING_EVERY_S = 1.0


class Ports(NamedTuple):
    """Where a node listens. Port 0 takes any free one."""

    client_host: str = "127.0.0.1"
    client_port: int = 0
    peer_host: str = "127.0.0.1"
    peer_port: int = 0


class LiveNode:
    """Make and use it on one event loop."""

    def __init__(self, member: Member) -> None:
        world, run, node = member.world, member.run, node_index(member.keys.name)
        assert node is not None
        scenario, live, cpu_hz = world.scenario, world.scenario.live, float(world.cpu_hz[node])
        self._member, self._scenario, self.index = member, scenario, node
        folder = run.checkpoints(member.keys.name)
        self._totals_file = TotalsFile(folder / "totals.json")
        self.totals = totals = self._totals_file.totals

        genesis = load_live_genesis(member.folder)
        self.payments = payments = Payments(folder, genesis, member.keys, world.contract, live)
        cloud_url = URL(f"https://{member.cloud_address}")
        neighbours = world.topology.neighbours[node]
        self.directory = directory = Directory(neighbours[neighbours != NOBODY].tolist(), live)
        self.links = links = Links(member.keys, live.link_delay_s)
        self.uplink = Uplink(links.tls, cloud_url, live.link_delay_s)
        self.courier = Courier(node, payments, links, directory, cloud_url, run)

        self.namer = namer = TaskNamer(read_task_key(member.folder), scenario.functions)
        log = RequestLog(member.out / REQUEST_LOG_FILE, node) if live.request_log else None
        table = TaskTable(live.places, cpu_hz, namer, log)
        cache = Cache(int(world.cache_bits[node]) // 8, live.places)
        runners = {name: Runner(each, node, totals) for name, each in scenario.functions.items()}
        self.resolver = resolver = Resolver(
            runners,
            cache,
            table,
            Quoter(directory, payments, scenario.costs, cpu_hz),
            Buyer(links, directory, payments, namer, live.peer_timeout_s),
            SpotChecks(node, runners, cache, payments, namer, totals, run),
            totals,
        )
        self.seller = Seller(scenario, node, cpu_hz, resolver, payments, namer)
        self.policy = PolicyThread(world, node, run)
        self.slots = Slots(
            scenario, node, resolver, directory, self.seller, self.policy, self.uplink
        )

    @asynccontextmanager
    async def serving(self, ports: Ports) -> AsyncIterator[int]:
        """Yields the clients' port. Leaving answers the requests in hand, and then settles."""
        member, resolver, scenario = self._member, self.resolver, self._scenario
        token = None if is_loopback(ports.client_host) else read_token(member.folder)
        monitor = Monitor(
            self.index, resolver, self.directory, self.uplink, self.payments, self.policy
        )
        front = Front(scenario, resolver, self.namer, token, monitor.pages)
        async with AsyncExitStack() as stack:  # which stops all these in reverse order
            stack.callback(self.links.close)
            stack.callback(self.policy.close)
            stack.push_async_callback(self.payments.close)
            for runner in resolver.runners.values():
                stack.push_async_callback(runner.backend.close)
                await runner.backend.open()
            peers = ports.peer_host, ports.peer_port, server_context(member.keys)
            peer_port = await stack.enter_async_context(
                serving_http(self.seller.handle, *peers, grace_s=1)
            )
            async with in_background(
                self.uplink.run(self._hear),
                self.slots.run(peer_port),
                self.courier.sign_statements(scenario.live.slot_s),
                self.courier.hand_in_statements(),
                resolver.checks.run(),
                self._keep_posting_standing(),
            ):
                clients = ports.client_host, ports.client_port
                async with serving_http(front.handle, *clients, grace_s=_drain_s(scenario)) as port:
                    yield port
                self.seller.is_open = False
                await self.courier.finish(SETTLE_S)
                resolver.table.take_slot()  # writes the rest of the request log
                await self._post_standing()
                await self.uplink.flush()

    def _hear(self, message: ToNode) -> None:
        if isinstance(message, News):
            self.directory.hear(message)
        elif isinstance(message, Gone):
            self.directory.forget(message.node)
        elif isinstance(message, ReportEverything):
            self.slots.report_everything = True
        else:
            self.policy.judge.hear(message)

    async def _keep_posting_standing(self) -> None:
        while True:
            await self._post_standing()
            await asyncio.sleep(_STANDING_EVERY_S)

    async def _post_standing(self) -> None:
        cut_off = sorted(self.payments.cut_off)
        self.uplink.send(Standing(self.totals, self.directory.round_trip_s, cut_off))
        await self._totals_file.save()


async def serve_node(member: Member, ports: Ports, stop: asyncio.Event) -> None:
    warm_up(member.world, node_index(member.keys.name) or 0)
    async with LiveNode(member).serving(ports):
        gc.freeze()  # or every full collection would pause requests to sift the imported modules
        await stop.wait()


def stopping_time_s(scenario: Scenario) -> float:
    """The longest that a node may need between SIGTERM and its end."""
    return _drain_s(scenario) + 3 * SETTLE_S


def _drain_s(scenario: Scenario) -> float:
    """A request in hand may wait for a neighbour, then in the queue, and then for its call."""
    return 3 * max(function.timeout_s for function in scenario.functions.values())
