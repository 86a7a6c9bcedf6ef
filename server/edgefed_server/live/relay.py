"""The live broker: it passes each node's reports to the nodes that may buy from it.

It remembers no cache. When a node connects, its neighbours are asked to report everything, so
after a restart there is nothing to recover.
"""

from edgefed.world.topology import NOBODY, Topology
from edgefed_protocol.live.messages import Gone, News, Report, ReportEverything, ToNode, encode
from edgefed_protocol.live.stream import Stream


class Relay:
    def __init__(self, topology: Topology) -> None:
        self.streams: dict[int, Stream] = {}
        self._sellers = [own[own != NOBODY].tolist() for own in topology.neighbours]
        self._buyers: list[list[int]] = [[] for _ in self._sellers]
        for buyer, sellers in enumerate(self._sellers):
            for seller in sellers:
                self._buyers[seller].append(buyer)

    def join(self, node: int, stream: Stream) -> None:
        if earlier := self.streams.get(node):
            earlier.end()
        self.streams[node] = stream
        self.send(self._sellers[node], ReportEverything())

    def leave(self, node: int, stream: Stream) -> None:
        if self.streams.get(node) is stream:
            del self.streams[node]
            self.send(self._buyers[node], Gone(node))

    def pass_on(self, node: int, host: str, report: Report) -> None:
        self.send(self._buyers[node], News(node, host, report))

    def send(self, nodes: list[int], message: ToNode) -> None:
        data = encode(message)
        for node in nodes:
            if stream := self.streams.get(node):
                stream.send(data)
