"""A call to a function. Worker processes import this file, so it must stay quick to import."""

from urllib.parse import parse_qsl, unquote

import msgspec

Headers = list[tuple[str, str]]
Reply = tuple[int, Headers, bytes]  # a function's status, headers and body


class Call(msgspec.Struct, frozen=True, array_like=True):
    """All that a function learns of a request: no cookie, credential or client address."""

    function: str
    method: str  # GET or POST
    target: str  # the path after the function's name and the query, as the client encoded them
    content_type: str = ""
    accept: str = ""
    body: bytes = b""

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        """The last value of each parameter."""
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))
