"""One node: what reaches a function, what is kept, and what is refused."""

import asyncio
import math

import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from edgefed.scenario.live import Function
from edgefed_node.live.freshness import freshness
from live_network import asynchronous, network, until


@asynchronous
async def test_equal_requests_are_computed_once_and_others_apart(tmp_path):
    async with network(tmp_path) as net:
        net.gate.clear()
        crowd = asyncio.gather(*(net.get(0, "/f/gated?a=1") for _ in range(5)))
        await until(lambda: net.seen)
        await asyncio.sleep(0.1)
        net.gate.set()
        answers = [*await crowd, await net.get(0, "/f/gated?a=1")]
        assert {answer.body for answer in answers} == {b"/gated?a=1"} and len(net.seen) == 1
        assert {answer.headers["Cache-Status"] for answer in answers} == {
            "edgefed; fwd=miss; detail=computed",
            "edgefed; fwd=miss; collapsed",
            "edgefed; hit",
        }
        for path, options in [
            ("/f/gated?a=2", {}),
            ("/f/gated?a=1", {"headers": {"Accept": "image/png"}}),
            ("/f/gated?a=1", {"headers": {"Content-Type": "text/csv"}}),
            ("/f/gated?a=1", {"method": "POST"}),
            ("/f/gated?a=1", {"method": "POST", "data": b"x"}),
            ("/f/gated?a=1", {"method": "POST", "data": b"y", "expect100": True}),
        ]:
            assert [(await net.get(0, path, **options)).how for _ in "12"] == ["computed", "hit"]

        text = (await net.get(0, "/-/metrics")).body.decode()
        families = {family.name: family for family in text_string_to_metric_families(text)}
        counts = {s.labels["outcome"]: s.value for s in families["edgefed_requests"].samples}
        assert counts["hit"] + counts["computed"] == 18


@asynchronous
async def test_nothing_but_the_task_reaches_the_function(tmp_path):
    secrets = ["Cookie", "Authorization", "Proxy-Authorization", "X-Forwarded-For", "X-Api-Key"]
    headers = dict.fromkeys([*secrets, "Range", "If-None-Match"], "secret") | {"Accept": "a/b"}
    async with network(tmp_path) as net:
        net.respond = lambda seen: web.Response(headers={"Set-Cookie": "session=secret"})
        for _ in range(2):
            await net.get(0, "/f/a%2Fb?c=%20", headers=headers)
        assert [(seen.target, set(seen.headers)) for seen in net.seen] == 2 * [
            ("/a%2Fb?c=%20", {"Host", "Accept"})
        ]


@pytest.mark.parametrize(
    ("status", "headers"),
    [
        (200, {"Cache-Control": "max-age=60, Private"}),
        (200, {"Cache-Control": "no-store"}),
        (200, {"Cache-Control": 'no-cache="X-Id"'}),
        (200, {"Set-Cookie": "id=1"}),
        (200, {"Vary": "Accept, Cookie"}),
        (200, {"Vary": "*"}),
        (302, {"Location": "/elsewhere"}),
        (500, {}),
    ],
)
@asynchronous
async def test_a_private_or_failed_answer_is_not_kept_sold_or_shared(tmp_path, status, headers):
    async with network(tmp_path, nodes=2) as net:
        serials = iter(range(100))
        net.respond = lambda _: web.Response(
            status=status, headers=headers, text=str(next(serials))
        )
        net.gate.clear()
        asking = [asyncio.create_task(net.get(0, "/f/gated")) for _ in range(3)]
        await until(lambda: net.nodes[1].directory.neighbours[0].computing)
        asking.append(asyncio.create_task(net.get(1, "/f/gated")))  # would join node 0
        await net.slots_pass()
        net.gate.set()
        answers = await asyncio.gather(*asking)
        await net.slots_pass()
        answers += [await net.get(node, "/f/gated") for node in (0, 1)]
        assert len({answer.body for answer in answers}) == 6
        assert {(answer.status, answer.how) for answer in answers} == {(status, "computed")}


DATE = "Mon, 04 Jan 2027 12:00:00 GMT"


@pytest.mark.parametrize(
    ("headers", "function", "fresh_s"),
    [
        ({}, {"pure": True}, math.inf),
        ({}, {}, -math.inf),
        ({}, {"ttl_s": 5}, 5),
        ({"Cache-Control": "max-age=60"}, {"ttl_s": 5}, 5),
        ({"cache-control": 'public, MAX-AGE="60"', "Age": "50"}, {"ttl_s": 99}, 9),
        ({"Cache-Control": "max-age=60, s-maxage=10"}, {}, 9),
        ({"Cache-Control": "max-age=soon"}, {"pure": True}, -1),
        ({"Date": DATE, "Expires": DATE.replace(":00:00", ":02:00")}, {}, 119),
        ({"Date": DATE, "Expires": DATE, "Cache-Control": "max-age=3"}, {}, 2),
        ({"Vary": "accept"}, {"ttl_s": 5}, 5),
    ],
)
def test_lifetimes_follow_rfc_9111(headers, function, fresh_s):
    function = Function(python="a:b", **function)
    assert freshness(200, list(headers.items()), function, took_s=1).fresh_s == fresh_s


def test_an_unreadable_expiry_is_in_the_past():
    function = Function(python="a:b", pure=True)
    assert freshness(200, [("Expires", "0")], function, took_s=0).fresh_s < 0


@asynchronous
async def test_a_call_with_side_effects_is_never_repeated(tmp_path):
    async with network(tmp_path, pure=False, timeout_s=1) as net:
        assert [(await net.get(0, "/f/a")).how for _ in "12"] == ["computed", "computed"]
        assert (await net.get(0, "/f/a", "POST")).status == 405
        net.respond = lambda _: None  # does the work, then drops the connection
        assert (await net.get(0, "/f/dropped")).status == 502
        net.gate.clear()
        assert (await net.get(0, "/f/gated")).status == 504
        assert [seen.target for seen in net.seen] == ["/a", "/a", "/dropped", "/gated"]


@asynchronous
async def test_past_each_limit_it_refuses_and_then_recovers(tmp_path):
    limits = {"concurrency": 1, "queue": 2, "max_body_bytes": 10, "max_result_bytes": 30}
    async with network(tmp_path, settings={"live.max_requests": 5}, **limits) as net:

        async def chunks():
            yield b"x" * 11

        for body in (b"x" * 11, chunks()):
            assert (await net.get(0, "/f/a", "POST", data=body)).status == 413
        assert (await net.get(0, "/f/" + "long" * 10)).status == 502

        net.gate.clear()
        distinct = [asyncio.create_task(net.get(0, f"/f/gated{n}")) for n in range(30)]
        await until(lambda: sum(task.done() for task in distinct) == 27)
        running = net.seen[-1].target
        equal = [asyncio.create_task(net.get(0, f"/f{running}")) for _ in range(10)]
        await until(lambda: sum(task.done() for task in equal) == 8)
        net.gate.set()
        answers = await asyncio.gather(*distinct, *equal)
        assert sorted(answer.status for answer in answers) == [200] * 5 + [503] * 35
        assert all("Retry-After" in each.headers for each in answers if each.status == 503)
        assert (await net.get(0, "/f/after")).status == 200


@asynchronous
async def test_who_gets_in_and_where_a_request_can_go(tmp_path):
    async with network(tmp_path) as net:
        assert (await net.get(0, "/f/a", headers={"Host": "evil.example"})).status == 403
        assert (await net.get(0, "/g/a")).status == 404
        for path in ("/f/../admin", "/f/a/%2e%2E/%2e%2e/admin", "/f/..%5Cadmin"):
            assert (await net.get(0, path)).status == 400
        assert not net.seen
        for path in ("//evil.example/a", "/@evil.example"):
            assert (await net.get(0, f"/f{path}")).body == path.encode()
        assert (await net.get(0, "/f/" + "a" * 9000)).status == 414


@asynchronous
async def test_a_function_that_raises_hangs_or_crashes_fails_only_its_own_request(tmp_path):
    limits = {"concurrency": 2, "timeout_s": 3, "max_result_bytes": 1000}
    async with network(tmp_path, python="live_functions:moody", **limits) as net:
        hanging = asyncio.create_task(net.get(0, "/f/hang"))
        for n, path in enumerate(["raise", "crash", "text", "huge"]):
            answer = await net.get(0, f"/f/{path}")
            assert answer.status == 502 and b"secret" not in answer.body
            answer = await net.get(0, f"/f/a%20b?n={n}", "POST", data=b"x")
            assert answer.body == f"/a b {{'n': '{n}'}} b'x'".encode()
            assert answer.headers["Content-Type"] == "text/plain"
        assert (await hanging).status == 504
        assert [(await net.get(0, f"/f/{n}")).status for n in range(3)] == [200] * 3


@asynchronous
async def test_a_new_version_never_serves_old_results(tmp_path):
    tasks = []
    for version in (1, 1, 2):
        async with network(tmp_path, version=version) as net:
            tasks.append(net.task("/a"))
    assert tasks[0] == tasks[1] != tasks[2]
