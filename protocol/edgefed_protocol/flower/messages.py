"""Flower's messages as bytes, and models as Flower's records."""

import numpy as np
import safetensors.numpy
from flwr.app import Array, ArrayRecord, Message
from google.protobuf.message import DecodeError

from edgefed.base.storage import Arrays
from edgefed_protocol.flower import compat


def stand_alone() -> None:
    """Let `Message` work outside Flower's runtime, which would otherwise set these ids."""
    for name in ("run_id", "task_id", "node_id"):
        try:
            getattr(compat.TaskIdentity, name)
        except RuntimeError:  # not set
            setattr(compat.TaskIdentity, name, 1)


def encode_message(message: Message) -> bytes:
    return compat.message_to_proto(message).SerializeToString()


def decode_message(data: bytes) -> Message:
    """Raises ValueError if the bytes are not a Flower message."""
    try:
        return compat.message_from_proto(compat.message_pb2.Message.FromString(data))
    except (DecodeError, TypeError, KeyError, AttributeError) as error:
        raise ValueError("the message is malformed") from error


def to_record(arrays: Arrays) -> ArrayRecord:
    """One safetensors blob. Flower's file for each array costs more than a small model's round."""
    blob = safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in arrays.items()})
    return ArrayRecord({"model": Array("uint8", (len(blob),), "safetensors", blob)})


def from_record(record: ArrayRecord) -> Arrays:
    """Raises ValueError if the record is not one that `to_record` made."""
    try:
        return safetensors.numpy.load(record["model"].data)
    except (KeyError, safetensors.SafetensorError) as error:
        raise ValueError("the model is malformed") from error
