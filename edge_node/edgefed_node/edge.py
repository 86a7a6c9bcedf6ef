"""One edge node's process: it answers each of the cloud's invitations with a round of play."""

import logging
import time

from flwr.app import ConfigRecord, Error, Message, RecordDict

from edgefed.base.errors import InputError, RunError
from edgefed.node.node import open_nodes
from edgefed.scenario.schedule import schedule_round
from edgefed_node.checkpoints import Checkpoints
from edgefed_node.trader import LeftOut, Trader
from edgefed_node.warm_up import warm_up
from edgefed_protocol.endorser import Endorser
from edgefed_protocol.flower.rounds import pack_update, unpack_invitation
from edgefed_protocol.identity.keys import CLOUD, node_index
from edgefed_protocol.identity.member import Member
from edgefed_protocol.identity.tls import MAX_MESSAGE_BYTES, open_channel
from edgefed_protocol.wire.cloud_pb2_grpc import CloudStub

logger = logging.getLogger(__name__)

_REPLY_OVERHEAD_BYTES = 2**19  # names, the tally and Flower's envelope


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
        invitation, brief = unpack_invitation(message.content)
        round_ = schedule_round(self.world.scenario, invitation.round)
        self._checkpoints.note_start_of(round_)
        if round_.phase == "train":
            node = self._checkpoints.take(round_, invitation.accepted_round)
        else:
            [node] = open_nodes(self.world, round_, [self._index])

        node.begin(round_, brief.weights, brief.config)
        try:
            ticket = self._trader.trade(node, round_, invitation.attempt)
        except LeftOut as cause:
            logger.warning("Round %d went on without this node: %s", round_.number, cause)
            return Message(Error(0, str(cause)), reply_to=message)
        update = node.finish(brief.send_weights)
        # Before the reply: the cloud must never accept a round that the node could lose.
        if round_.phase == "train":
            self._checkpoints.keep(node, round_, invitation.accepted_round)

        usage = self._trader.usage
        model_bytes = sum(array.nbytes for array in update.weights.values())
        if model_bytes + update.tally.delays.nbytes > MAX_MESSAGE_BYTES - _REPLY_OVERHEAD_BYTES:
            raise RunError(
                f"The node's update needs {model_bytes / 2**20:,.0f} MiB, and a message may have "
                f"{MAX_MESSAGE_BYTES / 2**20:.0f}. Use a smaller model, or --runtime inline."
            )
        usage["bytes_sent"] += model_bytes
        usage["compute_s"] = time.perf_counter() - started_s - usage["wait_s"] - usage["comm_s"]
        update.extras |= usage
        return Message(pack_update(update, ticket), reply_to=message)

    def witness(self, message: Message) -> Message:
        """Cosign the checkpoint that closes the ledger."""
        given: dict = dict(message.content.config_records["config"])
        line = self._trader.witness.cosign(given["checkpoint"], given["proof"])
        return Message(
            RecordDict({"config": ConfigRecord({"cosignature": line})}), reply_to=message
        )
