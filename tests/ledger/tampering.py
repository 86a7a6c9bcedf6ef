"""Changing a stored ledger, as anyone who can write its file could."""

import contextlib
import random
import sqlite3

import pytest

from edgefed_ledger.audit import audit_ledger
from edgefed_protocol.log.records import LedgerError


def execute(path, statement, *values):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def stored_fields(db):
    for (table,) in db.execute("SELECT name FROM sqlite_master").fetchall():
        cursor = db.execute(f"SELECT rowid, * FROM {table}")
        columns = [description[0] for description in cursor.description[1:]]
        for rowid, *values in cursor.fetchall():
            yield from ((table, rowid, *field) for field in zip(columns, values, strict=True))


def assert_every_changed_byte_fails(path, contract, at_least):
    rng = random.Random(0)
    image, tried = bytearray(path.read_bytes()), 0
    image[18:20] = 1, 1  # a database in memory has no WAL
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.deserialize(image)
        for table, rowid, column, value in list(stored_fields(db)):
            data = value if isinstance(value, bytes) else value.to_bytes(8)
            # The genesis is one hash's input from end to end, and long: a sample will do.
            for at in rng.sample(range(len(data)), 100 if table == "genesis" else len(data)):
                wrong = data[:at] + bytes([data[at] ^ rng.randint(1, 255)]) + data[at + 1 :]
                new = wrong if isinstance(value, bytes) else int.from_bytes(wrong, signed=True)
                db.deserialize(image)
                db.execute(
                    f"UPDATE OR REPLACE {table} SET {column} = ? WHERE rowid = ?", [new, rowid]
                )
                path.write_bytes(db.serialize())
                with pytest.raises(LedgerError):
                    audit_ledger(path, contract)
                tried += 1
    path.write_bytes(image)
    assert tried > at_least
    assert audit_ledger(path, contract).trades  # so it was each change that failed it
