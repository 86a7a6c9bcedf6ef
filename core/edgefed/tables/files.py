"""A user's file, unpacked if it is compressed."""

import glob
import gzip
import sys
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from edgefed.base.errors import InputError

HEAD_BYTES = 1 << 16
MAX_UNPACKED_BYTES = 64 * 10**9

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class File(NamedTuple):
    path: Path  # as the user named it
    unpacked: Path
    compression: str | None
    head: bytes  # the first bytes, unpacked

    @property
    def text(self) -> str:
        """The head as text. It may end inside a character; the full scan checks the encoding."""
        return self.head.decode("utf-8-sig", "replace")


def open_file(path: Path, scratch: Path) -> File:
    """Compressed files are unpacked into `scratch`, where DuckDB can read them on every core."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Name a file.")
        head, unpacked = _head(path), path
        compression = next(
            (name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None
        )
        if compression:
            unpacked = scratch / "unpacked"
            _unpack(path, compression, unpacked)
        return File(path, unpacked, compression, _head(unpacked))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def source_sql(path: Path, *, is_text: bool = True) -> str:
    """The first arguments of one of DuckDB's read functions."""
    # DuckDB would take [ and * as a pattern, a folder named key=value as a column, and the
    # name's ending for a compression.
    source = f"{literal(glob.escape(str(path.resolve())))}, hive_partitioning = false"
    return source + ", compression = 'none'" * is_text


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def _unpack(path: Path, compression: str, target: Path) -> None:
    damage: tuple[type[Exception], ...] = EOFError, zlib.error, gzip.BadGzipFile
    if compression == "gzip":
        packed: BufferedIOBase = gzip.GzipFile(path)
    else:
        if sys.version_info >= (3, 14):
            from compression import zstd
        else:
            from backports import zstd
        packed, damage = zstd.ZstdFile(path), (EOFError, zstd.ZstdError)
    try:
        with packed, target.open("wb") as copy:
            while block := packed.read(1 << 22):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Keep a part of it."
                    )
    except damage as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except OSError as error:
        raise InputError(
            f"Cannot unpack {path} into {target.parent}: {error.strerror}. "
            "Set TMPDIR to a folder with room for it."
        ) from None
