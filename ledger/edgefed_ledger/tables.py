"""Writing a ledger's trades as a table, in CSV or Parquet, in flat memory."""

import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from edgefed.base.errors import RunError

CHUNK_TRADES = 200_000

_CONFIG: dict = {"memory_limit": "512MB", "threads": 2, "autoinstall_known_extensions": False}

Chunk = dict[str, np.ndarray]  # columns of int64, or of Python strings


class Selection(NamedTuple):
    """Which trades to keep. An empty collection keeps all."""

    nodes: Collection[int] = ()  # as buyer or seller
    slots: range = range(sys.maxsize)
    kinds: Collection[int] = ()

    def keeps(self, trades: np.ndarray | Chunk) -> np.ndarray:
        """Which rows have a wanted node and kind."""
        wanted = np.ones(len(trades["kind"]), np.bool_)
        if nodes := list(self.nodes):
            wanted &= np.isin(trades["buyer"], nodes) | np.isin(trades["seller"], nodes)
        if self.kinds:
            wanted &= np.isin(trades["kind"], list(self.kinds))
        return wanted


def write_table(chunks: Iterable[Chunk], columns_sql: str, path: Path, scratch: Path) -> int:
    """Write Parquet if the name ends in .parquet, or else CSV. Returns the number of rows."""
    count = 0
    try:
        # Staged on disk, so that memory stays flat however long the ledger is.
        with duckdb.connect(scratch / "trades.duckdb", config=_CONFIG) as database:
            database.execute("SET enable_progress_bar = false")
            for number, chunk in enumerate(chunks):
                database.register("chunk", chunk)
                # The first chunk may be empty, and then its values cannot show which are text.
                typed = ", ".join(
                    f"{name}::TEXT AS {name}" if column.dtype == object else name
                    for name, column in chunk.items()
                )
                start = "INSERT INTO trades" if number else "CREATE TABLE trades AS"
                database.execute(f"{start} SELECT {typed} FROM chunk")
                count += len(chunk["slot"])
            table = database.sql(f"SELECT {columns_sql} FROM trades")
            if path.suffix.lower() == ".parquet":
                table.write_parquet(str(path))
            else:
                table.write_csv(str(path))
    except duckdb.Error as error:
        raise RunError(f"Cannot write the table: {error}") from error
    return count
