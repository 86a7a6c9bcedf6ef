"""Versioned array files and atomic writes: a reader sees the old file or the new, never half."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from edgefed.base.errors import InputError

Arrays = dict[str, np.ndarray]

FORMAT_VERSION = 1


def write_atomically(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:  # a failed write names no file
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft.replace(path)
    # The rename itself survives a power cut only once its folder is synced.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def save_arrays(path: Path, kind: str, arrays: Mapping[str, np.ndarray], **notes: Any) -> None:
    """Write a safetensors file that says what it is. `notes` must be JSON values."""
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "notes": notes})
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {"edgefed": header}))


def load_arrays(path: Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and notes that `save_arrays` wrote."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("edgefed", "{}"))
            # First, since another program's file may be huge, or of types that NumPy lacks.
            if header.get("kind") != kind:
                raise InputError(f"{path} is not an edgefed {kind}.")
            if header["version"] > FORMAT_VERSION:
                raise InputError(f"{path} has format version {header['version']}. Upgrade edgefed.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"Cannot read the {kind} in {path}: {error}.") from error
    return arrays, header["notes"]
