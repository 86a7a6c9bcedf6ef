"""The content of the Flower messages that start a round and answer it."""

from dataclasses import asdict
from typing import Annotated, NamedTuple

from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from pydantic import BaseModel, Field

from edgefed.base.storage import Arrays
from edgefed.market.messages import OUTCOME_NAMES
from edgefed.node.measures import Tally
from edgefed.node.update import Update
from edgefed.runs.folder import EXTRA_COLUMNS
from edgefed_protocol.flower.messages import from_record, to_record

_Whole = Annotated[int, Field(ge=0, le=2**53)]


class Invitation(NamedTuple):
    round: int
    attempt: int
    # For each node, the last round that the cloud accepted from it: the checkpoint to go on from.
    accepted_rounds: list[int]


def invitation_message(node: int, invitation: Invitation, model: Arrays) -> Message:
    content = RecordDict({"arrays": to_record(model), "config": ConfigRecord(invitation._asdict())})
    return Message(content, node, MessageType.TRAIN)


def unpack_invitation(content: RecordDict) -> tuple[Invitation, ArrayRecord]:
    config: dict = dict(content.config_records["config"])
    return Invitation(**config), content.array_records["arrays"]


def pack_update(update: Update, ticket: str) -> RecordDict:
    metrics: dict = asdict(update.tally) | {
        "contribution": float(update.contribution),
        "samples": update.samples,
        "bought_from": update.bought_from,
        "cached_tasks": update.cached_tasks,
    }
    return RecordDict(
        {
            "arrays": to_record(update.weights),
            "metrics": MetricRecord(metrics),
            "extras": MetricRecord(dict(update.extras)),
            "config": ConfigRecord({"ticket": ticket}),
        }
    )


def ticket_of(content: RecordDict) -> str:
    return str(content.config_records.get("config", ConfigRecord()).get("ticket", ""))


def unpack_update(content: RecordDict, node: int) -> Update:
    """The update in a node's reply. Raises ValueError if the reply is not of that form."""
    try:
        metrics = _Metrics.model_validate(dict(content.metric_records["metrics"])).model_dump()
        extras: dict = dict(content.metric_records["extras"])
        return Update(
            node,
            from_record(content.array_records["arrays"]),
            **{name: metrics.pop(name) for name in _UPDATE_FIELDS},
            tally=Tally(**metrics),
            extras={name: float(extras[name]) for name in EXTRA_COLUMNS if name in extras},
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"its reply cannot be read ({type(error).__name__})") from error


_UPDATE_FIELDS = ("contribution", "samples", "bought_from", "cached_tasks")


class _Metrics(BaseModel, allow_inf_nan=False):
    contribution: float = Field(allow_inf_nan=True)  # the federation drops and logs those
    samples: _Whole
    bought_from: list[_Whole]
    cached_tasks: list[_Whole]
    node_slots: _Whole
    cost: float
    device_cost: float
    reward: float
    income_micro: _Whole
    late: _Whole
    outcomes: list[_Whole] = Field(min_length=len(OUTCOME_NAMES), max_length=len(OUTCOME_NAMES))
    bought: _Whole
    spent_micro: _Whole
    earned_micro: _Whole
