"""A node's SQLite file: its unrecorded statements, what buyers owe it, and whom it has cut off."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from edgefed.base.errors import InputError, RunError
from edgefed_node.payments.allowance import Debt
from edgefed_protocol.log.disk import failure_cause
from edgefed_protocol.log.statements import Statement

JOURNAL_FILE = "payments.sqlite"

_VERSION = 1
_SCHEMA = (
    "CREATE TABLE owner (ledger_id BLOB, node INTEGER)",
    "CREATE TABLE pairs (buyer INTEGER, seller INTEGER, made INTEGER, recorded INTEGER, "
    "PRIMARY KEY (buyer, seller))",
    # A statement is `complete` once the seller has signed it too.
    "CREATE TABLE statements (buyer INTEGER, seller INTEGER, number INTEGER, complete INTEGER, "
    "data BLOB, PRIMARY KEY (buyer, seller, number))",
    "CREATE INDEX waiting ON statements (buyer, seller, complete, number)",
    "CREATE TABLE debts (buyer INTEGER PRIMARY KEY, micro REAL, at_s REAL)",
    # The dispute, if there is one, is kept until the ledger has recorded it.
    "CREATE TABLE cut_off (node INTEGER PRIMARY KEY, dispute BLOB)",
    f"PRAGMA user_version = {_VERSION}",
)

Pair = tuple[int, int]  # buyer and seller


class Counts(NamedTuple):
    """Of one pair's statements."""

    made: int = 0
    recorded: int = 0


class Journal:
    """Use it from one thread at a time, and only inside `transaction`."""

    def __init__(self, folder: Path, ledger_id: bytes, node: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / JOURNAL_FILE
        with self._naming_errors():
            self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
        with self.transaction():
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise InputError(f"{self._path} has format version {version}. Upgrade edgefed.")
            if not version:
                for statement in _SCHEMA:
                    self._db.execute(statement)
                self._db.execute("INSERT INTO owner VALUES (?, ?)", [ledger_id, node])
            if self._db.execute("SELECT * FROM owner").fetchall() != [(ledger_id, node)]:
                raise InputError(f"{self._path} belongs to another node or run. Move it away.")

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Durable on leaving the block, and undone if anything is raised."""
        with self._naming_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def counts(self) -> dict[Pair, Counts]:
        rows = self._db.execute("SELECT * FROM pairs")
        return {(buyer, seller): Counts(*counts) for buyer, seller, *counts in rows}

    def add(self, statement: Statement, *, complete: bool) -> None:
        """Store a pair's next statement, or the complete form of an earlier one."""
        key = statement.buyer, statement.seller, statement.number
        self._db.execute(
            "REPLACE INTO statements VALUES (?, ?, ?, ?, ?)", [*key, complete, statement.encode()]
        )
        self._raise_counts(key[:2], Counts(made=statement.number + 1))

    def find(self, pair: Pair, number: int) -> bytes | None:
        query = "SELECT data FROM statements WHERE buyer = ? AND seller = ? AND number = ?"
        row = self._db.execute(query, [*pair, number]).fetchone()
        return row and row[0]

    def waiting(self, pairs: Iterable[Pair], *, complete: bool) -> Iterator[bytes]:
        """Oldest first, with the pairs taking turns so that none can crowd out the others."""
        query = (
            "SELECT data FROM statements WHERE buyer = ? AND seller = ? AND complete = ? "
            "ORDER BY number"
        )
        cursors = [self._db.execute(query, [*pair, complete]) for pair in pairs]
        return (row[0] for rows in itertools.zip_longest(*cursors) for row in rows if row)

    def forget_recorded(self, pair: Pair, recorded: int) -> None:
        self._db.execute(
            "DELETE FROM statements WHERE buyer = ? AND seller = ? AND number < ?",
            [*pair, recorded],
        )
        # Raising `made` lets a node that lost this file carry on from the ledger's count.
        self._raise_counts(pair, Counts(recorded, recorded))

    def debts(self) -> dict[int, Debt]:
        return {buyer: Debt(*debt) for buyer, *debt in self._db.execute("SELECT * FROM debts")}

    def set_debts(self, debts: Mapping[int, Debt]) -> None:
        """Writes nothing to the disk if nothing has changed."""
        changed = [(buyer, *debt) for buyer, debt in debts.items() - self.debts().items()]
        self._db.executemany("REPLACE INTO debts VALUES (?, ?, ?)", changed)

    def cut_off(self) -> dict[int, bytes | None]:
        """Each node that is cut off, and the dispute with it that is still to be recorded."""
        return dict(self._db.execute("SELECT * FROM cut_off"))

    def set_cut_off(self, node: int, dispute: bytes | None) -> None:
        self._db.execute("REPLACE INTO cut_off VALUES (?, ?)", [node, dispute])

    def _raise_counts(self, pair: Pair, counts: Counts) -> None:
        self._db.execute(
            "INSERT INTO pairs VALUES (?, ?, ?, ?) ON CONFLICT (buyer, seller) DO UPDATE "
            "SET made = max(made, excluded.made), recorded = max(recorded, excluded.recorded)",
            [*pair, *counts],
        )

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RunError(
                f"Cannot use {self._path}: {failure_cause(self._path, error)}."
            ) from error
