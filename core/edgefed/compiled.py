"""The one way that this project compiles a loop."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Indices are not checked: validate them first."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
