"""Neighbours: buying, joining and offloading, and what happens to those that cheat or fail."""

import asyncio
import ssl
import time

import pytest
from aiohttp import web

from edgefed_node.live.links import LinkError, Links
from edgefed_protocol.identity.keys import load_keys, make_keys
from edgefed_protocol.live.calls import Call
from edgefed_protocol.live.messages import ORDER_PATH, Order, encode
from live_network import asynchronous, network, until

COSTLY_S = 0.05  # far more than a round trip, so that buying is the cheaper way


async def stock(net, targets, node=0, buyer=1):
    net.delay_s = COSTLY_S
    await asyncio.gather(*(net.get(node, f"/f{target}") for target in targets))
    for target in targets:
        await net.offered(target, by=node, to=buyer)


def spy_on_orders(node):
    orders, fill = [], node.seller._fill
    node.seller._fill = lambda buyer, order: orders.append(order) or fill(buyer, order)
    return orders


@asynchronous
async def test_a_neighbour_buys_or_joins_without_sending_its_input(tmp_path):
    async with network(tmp_path, nodes=2, concurrency=2) as net:
        orders = spy_on_orders(net.nodes[0])
        await stock(net, ["/a"])
        bought = await net.get(1, "/f/a")
        assert (bought.how, bought.body) == ("shared", b"/a")

        net.gate.clear()
        first = asyncio.create_task(net.get(0, "/f/gated"))
        await until(lambda: net.nodes[1].directory.neighbours[0].computing)
        second = asyncio.create_task(net.get(1, "/f/gated"))
        await until(lambda: len(orders) == 2)
        busy = [asyncio.create_task(net.get(1, f"/f/gated{n}")) for n in range(8)]
        await net.slots_pass()
        net.gate.set()
        assert [(await first).how, (await second).how] == ["computed", "joined"]
        assert {answer.how for answer in await asyncio.gather(*busy)} == {"computed"}
        assert [order.call for order in orders] == [None, None]
        # Both deliveries get signed for, though there is no ledger.
        await until(lambda: not any(net.nodes[0].payments.unpaid_micro().values()))


@asynchronous
async def test_what_is_cheaper_to_compute_is_not_bought(tmp_path):
    async with network(tmp_path, nodes=2, settings={"market.share_credits_per_bit": 5e-5}) as net:
        net.respond = lambda _: web.Response(body=bytes(100_000))  # 40 credits
        await stock(net, ["/a"])
        assert (await net.get(1, "/f/a")).how == "computed"


@asynchronous
async def test_a_busy_node_offloads_to_an_idle_one(tmp_path):
    async with network(tmp_path, nodes=2, concurrency=1, offload=True) as net:
        net.delay_s = COSTLY_S
        asking = (net.get(0, "/f/a", "POST", data=b"%d" % n) for n in range(8))
        answers = await asyncio.gather(*asking)
        assert [answer.body for answer in answers] == [b"/a%d" % n for n in range(8)]
        offloaded = {answer.body for answer in answers if answer.how == "offloaded"}
        assert 2 <= len(offloaded) <= 6
        assert offloaded == {b"/a" + seen.body for seen in net.seen if seen.node == 1}


@asynchronous
async def test_a_seller_refuses_what_its_function_does_not_allow(tmp_path):
    async with network(tmp_path / "run", nodes=2, share=False) as net:
        await net.get(0, "/f/a")
        await net.slots_pass()
        seller, links = net.nodes[1].directory.neighbours[0], net.nodes[1].links
        assert not seller.offers
        held = Order(net.task("/a"), 10**9)
        offloaded = Order(net.task("/b"), 10**9, 10**9, call=Call("f", "GET", "/b"))
        for message, status in [(encode(held), 404), (encode(offloaded), 403), (b"junk", 400)]:
            with pytest.raises(LinkError, match=str(status)):
                await links.ask(seller, ORDER_PATH, message, 1000)

        # Neither the cloud nor a node of another run may order.
        make_keys(tmp_path / "other", 2)
        for folder, status in [(net.run.members / "cloud", 403), (tmp_path / "other/node-1", None)]:
            stranger = Links(load_keys(folder), 0)
            stranger.tls.check_hostname, stranger.tls.verify_mode = False, ssl.CERT_NONE
            with pytest.raises(LinkError) as refusal:
                await stranger.ask(seller, ORDER_PATH, encode(held), 1000)
            stranger.close()
            assert refusal.value.status == status
        assert len(net.seen) == 1


@asynchronous
async def test_a_lifetime_runs_on_through_a_sale(tmp_path):
    async with network(tmp_path, nodes=2, pure=False) as net:
        headers = {"Cache-Control": "max-age=1002", "Age": "1000"}
        net.respond = lambda _: web.Response(text=str(len(net.seen)), headers=headers)
        await stock(net, ["/a"])
        expired_s = time.monotonic() + 2
        await asyncio.sleep(0.5)
        bought = await net.get(1, "/f/a")
        assert (bought.how, bought.body) == ("shared", b"1") and int(bought.headers["Age"]) >= 1000
        await asyncio.sleep(expired_s - time.monotonic())
        assert len(net.seen) == 1  # a function with side effects is never spot-checked
        assert b"1" not in [(await net.get(node, "/f/a")).body for node in (1, 0)]


@asynchronous
async def test_a_seller_of_wrong_bytes_is_cut_off_for_good(tmp_path):
    async with network(tmp_path, nodes=2) as net:
        net.respond = lambda seen: web.Response(body=b"wrong" if seen.node == 0 else b"right")
        await stock(net, ["/a", "/b"])
        assert (await net.get(1, "/f/a")).body == b"wrong"  # until the check catches it
        await until(lambda: "seller cut off" in net.events())
        assert [(await net.get(1, path)).body for path in ("/f/a", "/f/b")] == [b"right"] * 2
    async with network(tmp_path, nodes=2) as net:
        await stock(net, ["/c"])
        assert (await net.get(1, "/f/c")).how == "computed"


@asynchronous
async def test_a_function_that_is_not_pure_gets_nobody_blamed(tmp_path):
    async with network(tmp_path, nodes=2) as net:
        net.respond = lambda _: web.Response(text=str(len(net.seen)))
        await stock(net, ["/a"])
        await net.get(1, "/f/a")
        await until(net.events)
        assert net.events() == ["function is not pure"] and not net.nodes[1].payments.cut_off


@asynchronous
async def test_a_buyer_that_does_not_pay_is_cut_off(tmp_path):
    prices = {"market.contract": "flat", "market.share_credits_per_bit": 1e-7}
    async with network(tmp_path, nodes=2, settings=prices | {"live.allowance": 0.003}) as net:
        net.respond = lambda _: web.Response(body=bytes(1000))  # about 0.0009 credits each

        async def sign_nothing():
            return {}

        net.nodes[1].payments.statements = sign_nothing
        targets = [f"/{n}" for n in range(8)]
        await stock(net, targets)
        answers = [await net.get(1, f"/f{target}") for target in targets]
        assert [answer.how for answer in answers] == ["shared"] * 3 + ["computed"] * 5
        assert 0 < net.nodes[0].payments.unpaid_micro()[1] <= 3000


@pytest.mark.parametrize("fault", ["silent", "altered", "private"])
@asynchronous
async def test_when_a_seller_fails_the_buyer_computes(tmp_path, fault):
    async with network(tmp_path, nodes=2, settings={"live.peer_timeout_s": 0.3}) as net:
        await stock(net, ["/a"])
        fill = net.nodes[0].seller._fill

        async def faulty(buyer, order):
            delivery = await fill(buyer, order)
            if fault == "silent":
                await asyncio.sleep(0.6)
            elif fault == "altered":
                delivery.body = b"/b"
            else:
                delivery.headers = [*delivery.headers, ("Set-Cookie", "id=1")]
            return delivery

        net.nodes[0].seller._fill = faulty
        answer = await net.get(1, "/f/a")
        assert (answer.how, answer.body) == ("computed", b"/a")
        assert net.nodes[1].totals.failed_purchases == 1
