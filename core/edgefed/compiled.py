"""How this project compiles its loops."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Indices are not checked: validate them first.

    Prefer plain loops: copying into a slice, or indexing by an array, takes seconds to compile.
    """
    return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """For helpers of compiled loops that allocate nothing.

    Otherwise each call counts references to every array it is given, which costs more than
    most helpers do.
    """
    return cast(Function, numba.njit(forceinline=True, _nrt=False, **_OPTIONS)(function))
