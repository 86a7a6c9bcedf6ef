"""One edge node's process: it answers each of the cloud's invitations with a round of play."""

import logging
import time

from flwr.app import Error, Message

from edgefed.base.errors import InputError
from edgefed.base.model import weights_for
from edgefed.node.node import open_nodes
from edgefed.scenario.schedule import schedule_round
from edgefed_node.checkpoints import Checkpoints
from edgefed_node.trader import LeftOut, Trader
from edgefed_node.warm_up import warm_up
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.flower.messages import from_record
from edgefed_protocol.flower.rounds import pack_update, unpack_invitation
from edgefed_protocol.identity.keys import CLOUD, node_index
from edgefed_protocol.identity.member import Member
from edgefed_protocol.identity.tls import open_channel
from edgefed_protocol.wire.cloud_pb2_grpc import CloudStub

logger = logging.getLogger(__name__)


class Edge:
    def __init__(self, member: Member) -> None:
        index = node_index(member.keys.name)
        if index is None:
            raise InputError(f"{member.folder} belongs to the {member.keys.name}, not to a node.")
        self.world, self._index = member.world, index
        endorser = Endorser(member.world, member.genesis, member.keys)
        warm_up(member.world, index, "train", endorser)
        self.channel = open_channel(member.cloud_address, member.keys, CLOUD)
        folder = member.run.checkpoints(member.keys.name)
        self._checkpoints = Checkpoints(member.world, index, folder)
        self._trader = Trader(member, CloudStub(self.channel), endorser)

    def play(self, message: Message) -> Message:
        started_s = time.perf_counter()
        invitation, model = unpack_invitation(message.content)
        round_ = schedule_round(self.world.scenario, invitation.round)
        accepted_round = invitation.accepted_rounds[self._index]
        if round_.phase == "train":
            node = self._checkpoints.take(round_, accepted_round)
        else:
            [node] = open_nodes(self.world, round_, [self._index])

        node.begin(round_, weights_for(self._index, from_record(model)))
        try:
            ticket = self._trader.trade(node, round_, invitation.attempt)
        except LeftOut as cause:
            logger.warning("Round %d went on without this node: %s", round_.number, cause)
            return Message(Error(0, str(cause)), reply_to=message)
        update = node.finish()
        # Before the reply: the cloud must never accept a round that the node could lose.
        if round_.phase == "train":
            self._checkpoints.keep(node, round_, accepted_round)

        usage = self._trader.usage
        usage["bytes_sent"] += sum(array.nbytes for array in update.weights.values())
        usage["compute_s"] = time.perf_counter() - started_s - usage["wait_s"] - usage["comm_s"]
        update.extras |= usage
        return Message(pack_update(update, ticket), reply_to=message)
