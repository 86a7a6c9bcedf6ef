"""Saying why SQLite could not use a file."""

import shutil
import sqlite3
from pathlib import Path

# With less than this free, SQLite may fail to make or grow its side files.
_NEARLY_FULL_BYTES = 2**20


def failure_cause(path: Path, error: Exception) -> str:
    """SQLite often reports a full disk as "disk I/O error", so ask the disk as well."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the rest says which call failed
    if code == sqlite3.SQLITE_FULL or (
        code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        and shutil.disk_usage(path.parent).free < _NEARLY_FULL_BYTES
    ):
        return "the disk is full. Free some space, then resume the run"
    if code == sqlite3.SQLITE_IOERR:
        return f"{error}. Check the disk, its quota and any limit on file size, then resume the run"
    return str(error)
