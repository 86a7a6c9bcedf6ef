"""The content of the Flower messages that start a round and answer it."""

from typing import Annotated, NamedTuple

import numpy as np
from flwr.app import ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from pydantic import BaseModel, Field

from edgefed.federation.federation import Brief
from edgefed.node.measures import DELAYS, SUMS, Tally
from edgefed.node.update import Update
from edgefed.runs.folder import EXTRA_COLUMNS
from edgefed_protocol.flower.messages import from_record, to_record

WITNESS = "witness"  # the query that shows a node the ledger's last checkpoint

_Whole = Annotated[int, Field(ge=0, le=2**53)]
_LARGEST_SUM = 1e100  # so that adding up a network's tallies cannot overflow
_LARGEST_LEVEL = 50_000  # so that a delay, which is a power of it, stays finite


class Invitation(NamedTuple):
    """It also announces that the cloud has accepted every earlier round, for good."""

    round: int
    attempt: int
    accepted_round: int  # the last that the cloud accepted from this node: where it goes on from


def invitation_message(node: int, invitation: Invitation, brief: Brief) -> Message:
    content: dict = {
        "arrays": to_record(brief.weights),
        "config": ConfigRecord(invitation._asdict() | {"send_weights": brief.send_weights}),
        "round-config": ConfigRecord(dict(brief.config)),
    }
    return Message(RecordDict(content), node, MessageType.TRAIN)


def unpack_invitation(content: RecordDict) -> tuple[Invitation, Brief]:
    config: dict = dict(content.config_records["config"])
    weights = from_record(content.array_records["arrays"])
    brief = Brief(weights, dict(content.config_records["round-config"]), config.pop("send_weights"))
    return Invitation(**config), brief


def witness_message(node: int, checkpoint: bytes, proof: bytes) -> Message:
    content = RecordDict({"config": ConfigRecord({"checkpoint": checkpoint, "proof": proof})})
    return Message(content, node, f"{MessageType.QUERY}.{WITNESS}")


def pack_update(update: Update, ticket: str) -> RecordDict:
    claims: dict = {name: getattr(update, name) for name in _Claims.model_fields}
    tally = {"sums": update.tally.sums.tobytes(), "delays": update.tally.delays.tobytes()}
    return RecordDict(
        {
            "arrays": to_record(update.weights),
            "metrics": MetricRecord(claims),
            "extras": MetricRecord(dict(update.extras)),
            "config": ConfigRecord({"ticket": ticket, **tally}),
        }
    )


def ticket_of(reply: Message) -> str:
    return str(_config_of(reply).get("ticket", ""))


def cosignature_of(reply: Message) -> bytes:
    line = _config_of(reply).get("cosignature")
    return line if isinstance(line, bytes) else b""


def _config_of(reply: Message) -> dict:
    return dict(reply.content.config_records.get("config", {})) if reply.has_content() else {}


def unpack_update(content: RecordDict, node: int, spans: int) -> Update:
    """The update in a node's reply. Raises ValueError if the reply is not of that form."""
    try:
        claims = _Claims.model_validate(dict(content.metric_records["metrics"])).model_dump()
        extras: dict = dict(content.metric_records["extras"])
        return Update(
            node,
            from_record(content.array_records["arrays"]),
            **claims,
            tally=_unpack_tally(dict(content.config_records["config"]), spans),
            extras={name: float(extras[name]) for name in EXTRA_COLUMNS if name in extras},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its reply cannot be read ({type(error).__name__})") from error


def _unpack_tally(config: dict, spans: int) -> Tally:
    sums, delays = np.frombuffer(config["sums"], SUMS), np.frombuffer(config["delays"], DELAYS)
    numbers = np.concatenate([sums.view("<f8"), delays["requests"]])
    in_range = (delays["span"] >= 0) & (delays["span"] < spans) & (delays["requests"] >= 0)
    in_range &= abs(delays["level"].astype(np.int64)) < _LARGEST_LEVEL  # or -2**31 would pass
    if len(sums) != spans or not (abs(numbers) < _LARGEST_SUM).all() or not in_range.all():
        raise ValueError("the tally is out of range")
    return Tally(sums, delays)


class _Claims(BaseModel):
    contribution: float  # may be anything: the aggregator drops and logs what is not finite
    samples: _Whole
    cached_tasks: list[_Whole]
