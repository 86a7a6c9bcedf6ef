"""The file that `edgefed explain` reads: one slot, after the nodes have chosen."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from edgefed.base.errors import InputError
from edgefed.base.settings import Settings, read_text, validate
from edgefed.scenario.costs import Costs
from edgefed.scenario.fields import NonNegative, Positive, Users
from edgefed.scenario.limits import MAX_NEIGHBOURS
from edgefed.scenario.trading import Trading

Index = Annotated[int, Field(ge=0, le=10**9)]
Size = Annotated[int, Field(ge=1, le=10**17)]
_PAPER = Trading()


class SlotParams(Costs):
    share_credits_per_bit: NonNegative = _PAPER.share_credits_per_bit
    compute_credits_per_cycle: NonNegative = _PAPER.compute_credits_per_cycle


class SlotTask(Settings):
    input_bits: Size
    cycles: Size
    result_bits: Size


class SlotNode(Settings):
    cpu_hz: Positive
    requests: list[Users]
    cached: list[Index] = Field(default_factory=list)
    offload: list[Index] = Field(default_factory=list)
    cpu_weights: list[Positive] | None = None
    link_weights: list[Positive] | None = None
    neighbours: list[Index] | None = None  # default: every other node


class SlotFile(Settings):
    slot: Index = 0
    params: SlotParams = SlotParams()
    tasks: list[SlotTask] = Field(min_length=1)
    nodes: list[SlotNode] = Field(min_length=1)
    distance_m: list[list[NonNegative]]

    @property
    def sellers(self) -> list[set[int]]:
        return [
            set(range(len(self.nodes))) - {buyer}
            if node.neighbours is None
            else set(node.neighbours)
            for buyer, node in enumerate(self.nodes)
        ]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        nodes, kinds = len(self.nodes), len(self.tasks)
        for index, node in enumerate(self.nodes):
            for key in ("requests", "cpu_weights", "link_weights"):
                if (values := getattr(node, key)) is not None and len(values) != kinds:
                    raise ValueError(f"node {index} needs {kinds} {key}, one for each task.")
            if max([0, *node.cached, *node.offload]) >= kinds:
                raise ValueError(f"node {index} may name only tasks 0 to {kinds - 1}.")
        if [len(row) for row in self.distance_m] != [nodes] * nodes:
            raise ValueError(f"distance_m needs {nodes} rows of {nodes}, one for each node.")
        for buyer, sellers in enumerate(self.sellers):
            if buyer in sellers or max(sellers, default=0) >= nodes:
                raise ValueError(f"node {buyer}'s neighbours must be other nodes, below {nodes}.")
            if len(sellers) > MAX_NEIGHBOURS:
                raise ValueError(f"node {buyer} may have at most {MAX_NEIGHBOURS} neighbours.")
            if any(self.distance_m[buyer][seller] == 0 for seller in sellers):
                raise ValueError(f"node {buyer}'s distances to its neighbours must be above 0.")
        return self


def read_slot(path: Path) -> SlotFile:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    return validate(SlotFile, document, str(path))
