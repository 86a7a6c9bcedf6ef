"""A function that is an HTTP service beside the node."""

import aiohttp
from yarl import URL

from edgefed.scenario.live import Function
from edgefed_node.live.answers import NoAnswerError, too_large
from edgefed_protocol.live.calls import Call, Reply
from edgefed_protocol.live.serving import read_at_most


class Upstream:
    def __init__(self, function: Function) -> None:
        self._function = function

    async def open(self) -> None:
        pure = self._function.pure
        self._session = aiohttp.ClientSession(
            # A kept connection may turn out to be closed, and only a pure call can be sent again.
            connector=aiohttp.TCPConnector(limit=0, force_close=not pure),
            middlewares=() if pure else (_never_repeat,),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            auto_decompress=False,
            timeout=aiohttp.ClientTimeout(),  # the runner keeps the time
        )

    async def close(self) -> None:
        await self._session.close()

    async def call(self, call: Call) -> Reply:
        # The target begins with "/", so it cannot change the host.
        url = URL(f"{self._function.upstream}{call.target}", encoded=True)
        given = {"Content-Type": call.content_type, "Accept": call.accept}
        try:
            async with self._session.request(
                call.method,
                url,
                headers={name: value for name, value in given.items() if value},
                data=call.body or None,
                allow_redirects=False,
            ) as response:
                body = await read_at_most(response.content, self._function.max_result_bytes)
        except aiohttp.ClientError as error:
            raise _failure(error) from None
        if body is None:
            raise too_large(self._function.max_result_bytes)
        return response.status, [(str(name), text) for name, text in response.headers.items()], body


async def _never_repeat(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a GET again if its connection breaks, but only after an error of its own."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise _failure(error) from None


def _failure(error: aiohttp.ClientError) -> NoAnswerError:
    return NoAnswerError(502, f"The upstream gave no answer ({type(error).__name__}).")
