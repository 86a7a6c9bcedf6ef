"""Letting the invited nodes into a round's market."""

from edgefed_protocol.identity.member import VERSION
from edgefed_server.invitations import Invitations
from edgefed_server.node_stream import NodeStream, StreamError
from edgefed_server.service import Lobby


async def admit(
    lobby: Lobby, invitations: Invitations, attempt: int, round_number: int, deadline_s: float
) -> tuple[dict[int, NodeStream], dict[int, str]]:
    """The streams of the nodes that came, and why each of the others is left out.

    Nodes are awaited by name, so that one which comes late cannot take a healthy one's place.
    """
    invited = invitations.replies.keys()

    lobby.open_for = attempt, round_number
    try:
        await lobby.wait_until(
            lambda: all(invitations.excuse_of(node) for node in invited - lobby.streams.keys()),
            deadline_s,
        )
    finally:
        lobby.open_for = None
    streams, left_out = {n: stream for n, stream in lobby.streams.items() if n in invited}, {}
    for node in sorted(invited):
        if node not in streams:
            late = f"it missed the deadline of {deadline_s:g} s"
            left_out[node] = invitations.excuse_of(node) or late
        elif fault := _fault(streams[node]):
            streams.pop(node).close(f"left out: {fault}")
            left_out[node] = fault
    return streams, left_out


def _fault(stream: NodeStream) -> str | None:
    if isinstance(stream.greeting, StreamError):
        return str(stream.greeting)
    version = stream.greeting.hello.version
    return None if version == VERSION else f"it runs edgefed {version[:20]!r}, not {VERSION}"
