"""A node's training state, in memory and on disk."""

import logging
from pathlib import Path

from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.node.node import Node, open_nodes
from edgefed.scenario.schedule import Round
from edgefed.world import World

logger = logging.getLogger(__name__)


class Checkpoints:
    """Keeps two: the round that the cloud last accepted, and a newer one that it may yet accept."""

    def __init__(self, world: World, index: int, folder: Path) -> None:
        self._world, self._index, self._folder = world, index, folder
        self._in_memory: dict[int, Node] = {}

    def take(self, round_: Round, accepted_round: int) -> Node:
        """The node as it was after `accepted_round`, to play `round_` with."""
        # Taken out, so that a round which breaks off leaves nothing half played behind.
        node = self._in_memory.get(accepted_round)
        self._in_memory = {}
        if node is None:
            [node] = open_nodes(self._world, round_, [self._index])
            if (path := self._path(accepted_round)).exists():
                node.load_state(load_snapshot(path))
            elif accepted_round:
                logger.warning("%s is gone: starting from the first cache again.", path)
        return node

    def keep(self, node: Node, round_: Round, accepted_round: int) -> None:
        save_snapshot(self._path(round_.number), node.state())
        self._in_memory = {round_.number: node}
        for path in self._folder.glob("round-*.safetensors"):
            if path not in (self._path(round_.number), self._path(accepted_round)):
                path.unlink()

    def _path(self, round_number: int) -> Path:
        return self._folder / f"round-{round_number}.safetensors"
