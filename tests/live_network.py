"""A whole live network on one event loop, in front of a service that a test can script."""

import asyncio
import functools
import time
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple

import aiohttp
import uvloop
from aiohttp import web
from yarl import URL

from edgefed.base.settings import assign, validate
from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed.workloads.building import build_world
from edgefed_node.live import node as node_module
from edgefed_node.live.node import LiveNode, Ports
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.serving import listening
from edgefed_server.live.cloud import LiveCloud
from edgefed_testbed.launch.local import loopback_members
from edgefed_testbed.live.members import provision_live
from edgefed_testbed.live.request import for_live

SLOT_S = 0.02


def asynchronous(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        uvloop.run(test(*arguments, **named))

    return run


async def until(condition, what="the condition"):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        await asyncio.sleep(0.005)


class Seen(NamedTuple):
    node: int
    method: str
    target: str
    headers: dict
    body: bytes


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def how(self):
        return self.headers["Cache-Status"].rpartition("; ")[2].removeprefix("detail=")


class Network:
    """The service answers a path with the path itself, unless a test replaces `respond`."""

    def __init__(self, run):
        self.run, self.nodes, self.urls, self.seen = run, [], [], []
        self.gate = asyncio.Event()  # while it is clear, calls wait
        self.gate.set()
        self.delay_s = 0.0

    def respond(self, seen):
        return web.Response(body=seen.target.encode() + seen.body)

    async def serve(self, node, request):
        seen = Seen(
            node, request.method, request.raw_path, dict(request.headers), await request.read()
        )
        self.seen.append(seen)
        if "gated" in seen.target:
            await self.gate.wait()
        await asyncio.sleep(self.delay_s)
        if (response := self.respond(seen)) is None:
            request.transport.abort()
            return web.Response()
        return response

    async def get(self, node, path, method="GET", **options):
        url = URL(self.urls[node] + path, encoded=True)
        async with self.session.request(method, url, allow_redirects=False, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    def task(self, target):
        return self.nodes[0].namer.task(Call("f", "GET", target))

    async def offered(self, target, by, to):
        neighbour = self.nodes[to].directory.neighbours[by]
        await until(lambda: self.task(target) in neighbour.offers, f"an offer of {target}")

    async def slots_pass(self):
        """Until each node has heard from each neighbour three more times."""
        for _ in range(3):
            for node in self.nodes:
                for neighbour in node.directory.neighbours.values():
                    await until(functools.partial(_heard, neighbour, neighbour.stale_at_s))
            await asyncio.sleep(SLOT_S)

    def events(self):
        return [event["event"] for event in self.run.read_events()]


def _heard(neighbour, before_s):
    return neighbour.stale_at_s > before_s


@asynccontextmanager
async def network(folder, nodes=1, settings=(), **function):
    """Nodes, each with its own service, and a cloud. There is no ledger, as in an outage."""
    document = {"policy": "lru", "functions": {"f": {"upstream": "http://127.0.0.1:1"}}}
    if "python" in function:
        del document["functions"]["f"]["upstream"]
    document["functions"]["f"] |= {"pure": True} | function
    # Patient enough that a busy machine never makes a neighbour look dead.
    usual = {"network.nodes": nodes, "live.slot_s": SLOT_S, "live.peer_timeout_s": 20}
    for key, value in (usual | {"live.places": 256} | dict(settings)).items():
        assign(document, key, value)
    world, run = build_world(for_live(validate(Scenario, document, "test"))), RunFolder(folder)
    provision_live(world, run)
    members, net, stop = loopback_members(world, run), Network(run), asyncio.Event()
    settle_s, node_module.SETTLE_S = node_module.SETTLE_S, 0
    cloud = asyncio.create_task(LiveCloud(members["cloud"]).serve(stop))
    try:
        async with AsyncExitStack() as stack:
            for index in range(nodes):
                member = members[f"node-{index}"]
                if "python" not in function:
                    service = listening(
                        functools.partial(net.serve, index), "127.0.0.1", 0, grace_s=0.1
                    )
                    port = await stack.enter_async_context(service)
                    own = {"functions.f.upstream": f"http://127.0.0.1:{port}"}
                    member.given.scenario.write_text(world.scenario.resolved(own).to_toml())
                net.nodes.append(LiveNode(member))
                port = await stack.enter_async_context(net.nodes[-1].serving(Ports()))
                net.urls.append(f"http://127.0.0.1:{port}")
            stack.callback(net.gate.set)
            net.session = await stack.enter_async_context(
                aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(limit=0),
                    cookie_jar=aiohttp.DummyCookieJar(),
                    skip_auto_headers=["Accept", "Content-Type"],
                )
            )
            await net.slots_pass()
            yield net
    finally:
        node_module.SETTLE_S = settle_s
        stop.set()
        await cloud
