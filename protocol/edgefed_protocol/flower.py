"""Flower's messages. Only this module and `flower_http` use its non-public parts."""

from flwr.app import Array, ArrayRecord, Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as MessageProto
from flwr.supercore.task_identity import TaskIdentity
from google.protobuf.message import DecodeError

from edgefed.storage import Arrays


def stand_alone() -> None:
    """Let `Message` work outside Flower's runtime, which would otherwise set these ids."""
    TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 1


def encode_message(message: Message) -> bytes:
    return message_to_proto(message).SerializeToString()


def decode_message(data: bytes) -> Message:
    """Raises ValueError if the bytes are not a Flower message."""
    try:
        return message_from_proto(MessageProto.FromString(data))
    except (DecodeError, TypeError, KeyError, AttributeError) as error:
        raise ValueError("the message is malformed") from error


def to_record(arrays: Arrays) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def from_record(record: ArrayRecord) -> Arrays:
    return {name: array.numpy() for name, array in record.items()}
