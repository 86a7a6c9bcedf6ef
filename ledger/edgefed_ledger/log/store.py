"""The ledger's SQLite file. Entries are only ever appended; the head is replaced with them."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from edgefed.base.errors import InputError, RunError
from edgefed.base.storage import write_atomically
from edgefed_protocol.log import merkle
from edgefed_protocol.log.accounts import LIVE_FORMAT_VERSION
from edgefed_protocol.log.disk import failure_cause
from edgefed_protocol.log.records import FORMAT_VERSION, LedgerError

Row = TypeVar("Row", bound=NamedTuple)

_APPLICATION_ID = int.from_bytes(b"efed")
_WAL_MODE_AT, _WAL_MODE = slice(18, 20), b"\2\2"  # in the header of an SQLite file
_LOG_TABLES = (
    "CREATE TABLE genesis (data BLOB)",
    "CREATE TABLE head (checkpoint BLOB, accounts BLOB)",
    "CREATE TABLE cosignatures (node INTEGER PRIMARY KEY, checkpoint BLOB)",
)
# Each kind of book has a format version, and its own columns after an entry's header. The short
# columns come first, so that making a proof never reads the trades.
_ENTRIES = "CREATE TABLE entries (position INTEGER PRIMARY KEY, subtrees BLOB, header BLOB, {})"
_SCHEMAS = {
    FORMAT_VERSION: (
        *_LOG_TABLES,
        "CREATE TABLE openings (attempt INTEGER PRIMARY KEY, position INTEGER, first_slot INTEGER)",
        _ENTRIES.format("marks BLOB, endorsements BLOB, trades BLOB"),
    ),
    LIVE_FORMAT_VERSION: (*_LOG_TABLES, _ENTRIES.format("disputes BLOB, statements BLOB")),
}
# This table exists from a writer's start until its clean stop. In that time the newest entries are
# only in the -wal file, so the main file alone is an older ledger that would otherwise look sound.
_IN_USE = "CREATE TABLE in_use (nothing_stored)"


class Head(NamedTuple):
    """Everything in the file but its entries. Those below `size` never change afterwards."""

    genesis: bytes
    checkpoint: bytes
    accounts: bytes
    openings: list[tuple[int, int, int]]  # each attempt's number, position and first slot
    cosigned: dict[int, bytes]  # each node's latest checkpoint
    size: int


def create_store(
    path: Path, version: int, genesis: bytes, checkpoint: bytes, accounts: bytes
) -> None:
    """Built in memory and renamed into place, so that a kill leaves a whole ledger or none."""
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("PRAGMA page_size = 8192")  # the fewest writes for a slot of a usual size
        db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {version}")
        for statement in _SCHEMAS[version]:
            db.execute(statement)
        db.execute("INSERT INTO genesis VALUES (?)", [genesis])
        db.execute("INSERT INTO head VALUES (?, ?)", [checkpoint, accounts])
        image = bytearray(db.serialize())
    # Switching to WAL mode with a pragma would write a rollback journal, and a kill at that moment
    # would leave a file that readers cannot open.
    image[_WAL_MODE_AT] = _WAL_MODE
    write_atomically(path, bytes(image))


class Store:
    """No read keeps a transaction open, so an audit cannot make a running ledger's WAL grow."""

    def __init__(self, path: Path, *, writable: bool = False) -> None:
        self.path = path
        if not path.is_file():
            raise InputError(
                f"There is no ledger at {path}. Give the folder of a run that kept one; "
                "the inline runtime does not."
            )
        with self._reading():
            self._db = _connect(path, "mode=rw") if writable else _connect_to_read(path)
            try:
                self._check_format()
            except BaseException:
                self.close()
                raise
            self._db.execute("PRAGMA synchronous = FULL" if writable else "PRAGMA query_only = ON")

    def close(self) -> None:
        self._db.close()

    def start_writing(self) -> None:
        with self.transaction():
            self._db.execute("DROP TABLE IF EXISTS in_use")
            self._db.execute(_IN_USE)
        with self._naming_write_errors():
            self._db.execute("PRAGMA wal_checkpoint(FULL)")  # copies the table to the main file

    def stop_writing(self) -> None:
        # If this fails the -wal file stays, as after a crash, and nothing is lost.
        with contextlib.suppress(sqlite3.Error):
            # Lets the next write reuse the -wal file, which on a full disk could not grow.
            self._db.execute("PRAGMA wal_checkpoint(RESTART)")
            self._db.execute("DROP TABLE IF EXISTS in_use")

    def require_wal(self) -> None:
        """Refuse a main file that was parted from the -wal file that its writer was using."""
        wal = _wal_of(self.path)
        if not self.in_use or (wal.exists() and wal.stat().st_size):
            return
        with self.path.open("rb") as file:
            if file.read(_WAL_MODE_AT.stop)[_WAL_MODE_AT] != _WAL_MODE:
                return  # SQLite's own VACUUM INTO made it, from both files
        raise LedgerError(
            f"{self.path} is not the whole ledger. It was copied while its run was going, or "
            f"after a crash, without {wal.name}, which holds the newest entries. Copy both "
            "files, or copy the ledger again once the run has stopped."
        )

    def head(self) -> Head:
        with self._reading(), self._db:
            self._db.execute("BEGIN")
            geneses = self._rows("SELECT data FROM genesis", [bytes])
            heads = self._rows("SELECT checkpoint, accounts FROM head", [bytes, bytes])
            openings = []
            if self._version == FORMAT_VERSION:
                openings = self._rows("SELECT * FROM openings ORDER BY attempt", [int, int, int])
            cosigned = self._rows("SELECT * FROM cosignatures", [int, bytes])
            first, last = self._db.execute(
                "SELECT (SELECT min(position) FROM entries), (SELECT max(position) FROM entries)"
            ).fetchone()
        if len(geneses) != 1 or len(heads) != 1 or (first or 0) < 0:
            raise LedgerError(f"{self.path} is damaged: it has lost or gained rows.")
        size = 0 if last is None else last + 1
        return Head(geneses[0][0], heads[0][0], heads[0][1], openings, dict(cosigned), size)

    def entry(self, kind: type[Row], position: int) -> Row:
        """`kind` is a book's named tuple, whose fields are the columns to read."""
        return kind._make(self._columns(kind._fields, position))

    def header(self, position: int) -> bytes:
        return self._columns(["header"], position)[0]

    def subtree(self, level: int, end: int) -> bytes:
        """The log's tree, as `merkle.Subtrees`."""
        return merkle.subtree_at(self._columns(["subtrees"], end - 1)[0], level)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Durable on leaving the block, and undone if anything is raised."""
        with self._naming_write_errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def add_entry(self, position: int, entry: Sequence[bytes]) -> None:
        self._db.execute(f"INSERT INTO entries VALUES (?{', ?' * len(entry)})", [position, *entry])

    def add_opening(self, opening: tuple[int, int, int]) -> None:
        self._db.execute("INSERT INTO openings VALUES (?, ?, ?)", opening)

    def set_head(self, checkpoint: bytes, accounts: bytes) -> None:
        self._db.execute("UPDATE head SET checkpoint = ?, accounts = ?", [checkpoint, accounts])

    def set_cosigned(self, node: int, checkpoint: bytes) -> None:
        self._db.execute("REPLACE INTO cosignatures VALUES (?, ?)", [node, checkpoint])

    def _columns(self, names: Sequence[str], position: int) -> tuple[bytes, ...]:
        query = f"SELECT {', '.join(names)} FROM entries WHERE position = ?"
        with self._reading():
            rows = self._rows(query, [bytes] * len(names), position)
        if not rows:
            raise LedgerError(f"entry {position} was dropped from the file")
        return rows[0]

    def _rows(self, query: str, types: list[type], *values: int) -> list[Any]:
        rows = self._db.execute(query, values).fetchall()
        if any(list(map(type, row)) != types for row in rows):
            raise LedgerError(f"{self.path} holds a value of the wrong type")
        return rows

    def _check_format(self) -> None:
        (application,) = self._db.execute("PRAGMA application_id").fetchone()
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if application != _APPLICATION_ID:
            raise InputError(f"{self.path} is not an edgefed ledger.")
        if version not in _SCHEMAS:
            raise InputError(f"{self.path} has format version {version}. Upgrade edgefed.")
        # A view or a trigger would let the file choose what a query does.
        tables = {sql for (sql,) in self._db.execute("SELECT sql FROM sqlite_master")}
        if tables - {_IN_USE} != set(_SCHEMAS[version]):
            raise LedgerError(f"{self.path} is damaged: its tables are not a ledger's.")
        self._version, self.in_use = version, _IN_USE in tables

    @contextlib.contextmanager
    def _naming_write_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError as error:
            raise RunError(f"Another process is writing {self.path}. Stop one of them.") from error
        except sqlite3.Error as error:
            raise RunError(
                f"Cannot write {self.path}: {failure_cause(self.path, error)}. "
                "Every acknowledged trade is safe."
            ) from error

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError, OverflowError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise InputError(f"{self.path} is not an edgefed ledger.") from error
            cause = failure_cause(self.path, error)
            raise LedgerError(f"Cannot read {self.path}: {cause}.") from error


def _wal_of(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def _connect(path: Path, options: str) -> sqlite3.Connection:
    db = sqlite3.connect(f"{path.resolve().as_uri()}?{options}", uri=True, isolation_level=None)
    try:
        db.execute("PRAGMA schema_version")  # SQLite touches the file only when first asked
    except sqlite3.Error:
        db.close()
        raise
    return db


def _connect_to_read(path: Path) -> sqlite3.Connection:
    if _wal_of(path).exists():
        return _connect(path, "mode=ro")
    # Nobody is writing. A read-only connection would leave -wal and -shm files behind, so prefer
    # one that may write. On a full or read-only disk, only `immutable` works without them.
    if os.access(path, os.W_OK):
        with contextlib.suppress(sqlite3.OperationalError):
            return _connect(path, "mode=rw")
    return _connect(path, "immutable=1")
