"""The nodes' HTTP server, with the bytes that odd, slow and broken clients send."""

import asyncio
import re
from contextlib import asynccontextmanager

import pytest

from edgefed_protocol.live import http_server
from edgefed_protocol.live.http_server import Response, serving_http
from live_network import asynchronous, until

LIMIT_BYTES = 10
LAST = b"GET /last HTTP/1.1\r\nConnection: close\r\n\r\n"


class Echo:
    """Answers with the target, the Accept header and the body."""

    def __init__(self):
        self.handled, self.transport = 0, None

    def __call__(self, request):
        self.handled, self.transport = self.handled + 1, request.transport
        if request.target == "/raise":
            raise ValueError
        if request.target == "/large":
            return Response(200, body=bytes(2**20))
        if request.has_body or request.target == "/slow":
            return self.later(request)
        return Response(200, body=(request.target + request.header(b"accept")).encode())

    async def later(self, request):
        try:
            body = await request.read(LIMIT_BYTES, timeout_s=20)
        except ConnectionError:
            return Response(400)
        await asyncio.sleep(0.05)
        start = (request.target + request.header(b"accept")).encode()
        return Response(413) if body is None else Response(200, body=start + body)


@asynccontextmanager
async def connected(handler):
    async with serving_http(handler, "127.0.0.1", 0, grace_s=20) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            yield reader, writer
        finally:
            writer.transport.abort()


def answers(data):
    found = re.findall(rb"HTTP/1.1 (\d+) .*?\r\n\r\n(.*?)(?=HTTP/1.1 |$)", data, re.DOTALL)
    return [body.decode() if status == b"200" else int(status) for status, body in found]


POST = b"POST /p HTTP/1.1\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
UPGRADE = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
CASES = {
    "in order": (b"GET /slow HTTP/1.1\r\n\r\nGET /a HTTP/1.1\r\n\r\n", ["/slow", "/a", "/last"]),
    "head": (b"HEAD /a HTTP/1.1\r\n\r\n", ["", "/last"]),
    "version 1.0": (b"GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", ["/a"]),
    "first header": (b"GET /a HTTP/1.1\r\nACCEPT: 1 \r\nAccept: 2\r\n\r\n", ["/a1", "/last"]),
    "trailer": (CHUNKED + b"1\r\na\r\n2\r\nbc\r\n0\r\nAccept: 1\r\n\r\n", ["/pabc", "/last"]),
    "upgrade": (POST + UPGRADE + b"Content-Length: 2\r\n\r\nab", ["/pab", "/last"]),
    "connect": (b"CONNECT a:1 HTTP/1.1\r\n\r\n", [400]),
    "two lengths": (POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", [400]),
    "length and chunks": (CHUNKED[:-2] + b"Content-Length: 5\r\n\r\n0\r\n\r\n", [400]),
    "broken chunk": (CHUNKED + b"1\r\na\r\nno\r\n", [400]),
    "long body": (POST + b"Content-Length: 9999\r\n\r\n", [413]),
    "fault": (b"GET /raise HTTP/1.1\r\n\r\n", [500, "/last"]),
}


@pytest.mark.parametrize("piece_bytes", [1, 1000])
@pytest.mark.parametrize("case", CASES)
@asynchronous
async def test_requests_get_their_own_answers_however_they_are_cut(case, piece_bytes):
    data, expected = CASES[case]
    data += LAST * ("/last" in expected)
    async with connected(Echo()) as (reader, writer):
        reading = asyncio.create_task(reader.read())
        for start in range(0, len(data), piece_bytes):
            if not writer.is_closing():
                writer.write(data[start : start + piece_bytes])
                await asyncio.sleep(0)
        assert answers(await reading) == expected


@pytest.mark.parametrize(
    ("start", "status"),
    [
        (b"GET /a HTTP/1.1\r\nA: ", 431),
        (CHUNKED + b"0\r\nA: ", 431),
        (CHUNKED + b"fffffff\r\n", 413),
    ],
)
@asynchronous
async def test_an_endless_request_is_refused(start, status):
    async with connected(Echo()) as (reader, writer):
        writer.write(start + b"a" * 2**21)
        assert answers(await reader.read()) == [status]


@asynchronous
async def test_a_client_that_takes_no_answers_gets_no_more_and_is_cut_off(monkeypatch):
    monkeypatch.setattr(http_server, "IDLE_CONNECTION_S", 0.3)
    echo = Echo()
    async with connected(echo) as (_, writer):
        writer.write(b"GET /large HTTP/1.1\r\n\r\n" * 500)
        await until(lambda: echo.transport and echo.transport.is_closing())
        assert echo.handled < 100


@asynchronous
async def test_stopping_answers_the_request_in_hand():
    echo = Echo()
    async with serving_http(echo, "127.0.0.1", 0, grace_s=20) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET /slow HTTP/1.1\r\n\r\n")
        await until(lambda: echo.handled)
    assert answers(await reader.read()) == ["/slow"]
    writer.close()
