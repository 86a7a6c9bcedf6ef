"""A node's totals on disk, so that they run on through a restart."""

import asyncio
from pathlib import Path

import msgspec

from edgefed.base.errors import InputError
from edgefed.base.storage import write_atomically
from edgefed_protocol.live.totals import Totals


class TotalsFile:
    def __init__(self, path: Path) -> None:
        self._path, self._writing = path, asyncio.Lock()
        self._saved = path.read_bytes() if path.exists() else b"{}"
        try:
            self.totals = msgspec.json.decode(self._saved, type=Totals)
        except msgspec.DecodeError as error:
            raise InputError(
                f"Cannot read {path}: {error}. Delete it to count from zero."
            ) from None

    async def save(self) -> None:
        async with self._writing:
            if (data := msgspec.json.encode(self.totals)) != self._saved:
                await asyncio.to_thread(write_atomically, self._path, data)
                self._saved = data
