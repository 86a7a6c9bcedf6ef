"""A node's side of the market: an order out and a fill back in every slot."""

import time

import grpc

from edgefed.node.node import Node
from edgefed.scenario.schedule import Round
from edgefed_node.stream import Stream
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.identity.member import VERSION, Member
from edgefed_protocol.log.witness import Witness
from edgefed_protocol.rows import decode_fill, encode_rows
from edgefed_protocol.wire.cloud_pb2 import FromNode, Hello, ToNode
from edgefed_protocol.wire.cloud_pb2_grpc import CloudStub


class LeftOut(Exception):
    """The round goes on without this node, which may join a later one."""


class Trader:
    def __init__(self, member: Member, cloud: CloudStub, endorser: Endorser) -> None:
        self._world, self._cloud, self._endorser = member.world, cloud, endorser
        kept = member.run.checkpoints(member.keys.name)
        self.witness = Witness(kept, member.genesis, member.keys)
        self.usage: dict[str, float] = {}  # of the latest round

    def trade(self, node: Node, round_: Round, attempt: int) -> str:
        """Play every slot of the round and witness the ledger. Returns the round's ticket."""
        self.usage = dict.fromkeys(("wait_s", "comm_s", "bytes_sent"), 0)
        sizes = self._world.nodes, round_.replicas, self._world.catalogue.kinds
        hello = Hello(
            version=VERSION, attempt=attempt, round=round_.number, witnessed_size=self.witness.size
        )
        message = FromNode(hello=hello)
        with Stream(self._cloud.Trade) as stream:
            for slot in round_.slots:
                order = node.order(slot)
                [message.order] = encode_rows(order)
                answer = self._ask(stream, message)
                try:
                    fill = decode_fill(answer, order, *sizes)
                except ValueError as error:
                    raise LeftOut(f"the broker sent a malformed fill: {error}") from error
                message = FromNode()
                if (objections := node.vote(fill)) is not None:
                    run_slot = round_.slots_before_phase + slot
                    message.endorsement = self._endorser.sign(
                        attempt, run_slot, fill.trades, objections
                    )
                node.settle(fill)
            answer = self._ask(stream, message)
            cosignature = self.witness.cosign(answer.checkpoint, answer.consistency_proof)
            ticket = self._ask(stream, FromNode(cosignature=cosignature)).ticket
            # Hanging up first could fail the cloud's last write.
            stream.finish()
            return ticket

    def _ask(self, stream: Stream, message: FromNode) -> ToNode:
        sent_s = time.perf_counter()
        stream.send(message)
        try:
            answer = stream.receive()
        except grpc.RpcError as error:
            raise LeftOut(error.details()) from error
        if answer is None:
            raise LeftOut("the broker ended the round early")
        round_trip_s = time.perf_counter() - sent_s
        self.usage["wait_s"] += answer.held_s
        self.usage["comm_s"] += round_trip_s - answer.held_s
        self.usage["bytes_sent"] += message.ByteSize()
        return answer
