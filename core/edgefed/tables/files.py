"""A user's file, unpacked if it is compressed."""

import gzip
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from edgefed.base.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 1 << 16
MAX_UNPACKED_BYTES = 64 * 10**9


class File(NamedTuple):
    path: Path  # as the user named it
    unpacked: Path
    compression: str | None
    head: bytes  # the first bytes, unpacked
    scratch: Path  # a folder for copies

    @property
    def text(self) -> str:
        """The head as text. It may end inside a character; the full scan checks the encoding."""
        return self.head.decode("utf-8-sig", "replace")


def open_file(path: Path, scratch: Path) -> File:
    """Compressed files are unpacked into `scratch`, where DuckDB can read them on every core."""
    head = _head(path)
    if not head.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
        return File(path, path, None, head, scratch)
    is_gzip, unpacked = head[0] == 0x1F, scratch / "unpacked"
    try:
        with gzip.open(path) if is_gzip else zstd.open(path) as packed, unpacked.open("wb") as copy:
            while block := packed.read(1 << 22):
                copy.write(block)
                if copy.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{path} unpacks to over {MAX_UNPACKED_BYTES:,} bytes. Keep a part of it."
                    )
    except (EOFError, zlib.error, gzip.BadGzipFile, zstd.ZstdError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except OSError as error:
        raise InputError(
            f"Cannot unpack {path} into {scratch}: {error.strerror}. "
            "Set TMPDIR to a folder with room for it."
        ) from None
    return File(path, unpacked, "gzip" if is_gzip else "zstd", _head(unpacked), scratch)


def _head(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Name a file.")
        with path.open("rb") as file:
            return file.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
