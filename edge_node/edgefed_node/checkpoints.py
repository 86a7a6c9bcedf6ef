"""A node's training state, in memory and on disk."""

from pathlib import Path

from edgefed.base.errors import RunError
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.base.storage import write_atomically
from edgefed.node.node import Node, open_nodes
from edgefed.scenario.schedule import Round
from edgefed.world import World


class Checkpoints:
    """Keeps two: the round that the cloud last accepted, and a newer one that it may yet accept."""

    def __init__(self, world: World, index: int, folder: Path) -> None:
        self._world, self._index, self._folder = world, index, folder
        self._in_memory: dict[int, Node] = {}

    def note_start_of(self, round_: Round) -> None:
        """Remember that the cloud has left the earlier rounds behind, and hold it to that."""
        path = self._folder / "latest-round"
        latest = int(path.read_text()) if path.exists() else 0
        if round_.number < latest:
            raise RunError(
                f"The cloud asks for round {round_.number} again, but had accepted every round "
                f"before {latest}. Put back the cloud's checkpoints, or start a new run."
            )
        if round_.number > latest:
            write_atomically(path, str(round_.number).encode())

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
                raise RunError(
                    f"{path} is missing, and without it this node cannot go on from round "
                    f"{accepted_round}. Put the file back, or start a new run."
                )
        return node

    def keep(self, node: Node, round_: Round, accepted_round: int) -> None:
        save_snapshot(self._path(round_.number), node.state())
        self._in_memory = {round_.number: node}
        for path in self._folder.glob("round-*.safetensors"):
            if path not in (self._path(round_.number), self._path(accepted_round)):
                path.unlink()

    def _path(self, round_number: int) -> Path:
        return self._folder / f"round-{round_number}.safetensors"
