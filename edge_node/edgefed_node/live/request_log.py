"""A log of requests that `edgefed run` reads as a trace. It holds hashes, never contents."""

import fcntl
import time
from pathlib import Path

_HEADER = "time,node,object,family,size,input_size,cycles,served\n"


class RequestLog:
    """Nodes that share a folder append to one file, a slot's lines at a time."""

    def __init__(self, path: Path, node: int) -> None:
        self._path, self._node = path, node
        self._lines: list[str] = []

    def add(
        self, task: bytes, family: bytes, size: int, input_size: int, cycles: int, served: str
    ) -> None:
        names = f"{self._node},t{task[:16].hex()},f{family.hex()}"  # a letter first: never a number
        self._lines.append(f"{time.time():.4f},{names},{size},{input_size},{cycles},{served}\n")

    def flush(self) -> None:
        lines, self._lines = self._lines, []
        if lines:
            with self._path.open("a", encoding="ascii") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(_HEADER * (file.seek(0, 2) == 0) + "".join(lines))
