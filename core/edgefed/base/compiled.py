"""Compiling the few loops that NumPy cannot express, or only much more slowly."""

import hashlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

_CONSTANT_TYPES = (int, float, str, bytes, tuple, np.dtype, np.generic)


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the result on disk. Indices are not checked.

    Keep to plain loops and do the rest outside: sorting, copying into a slice or indexing by an
    array each take seconds to compile.
    """
    # numba names its cache file after the function, and discards it only when the function's own
    # file changes. With the digest in the name, a change to anything imported starts a new file.
    function.__qualname__ += f"_{_digest_of_imports(function)}"
    try:
        return cast(Function, numba.njit(function, cache=True, error_model="numpy", nogil=True))
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return cast(Function, numba.njit(function, error_model="numpy", nogil=True))


def _digest_of_imports(function: Callable[..., Any]) -> str:
    """A digest of the constants and compiled functions that the function's module can name."""
    digest = hashlib.sha256()
    for name, value in sorted(function.__globals__.items()):
        if name.startswith("__"):
            continue
        if isinstance(value, _CONSTANT_TYPES):
            digest.update(f"{name}={value!r}".encode())
        elif isinstance(value, np.ndarray):
            digest.update(value.tobytes())
        elif helper := getattr(value, "py_func", None):
            digest.update(helper.__qualname__.encode() + inspect.getsource(helper).encode())
    return digest.hexdigest()[:12]
