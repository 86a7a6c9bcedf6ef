"""How this project compiles its loops."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.cpython.unsafe import numbers

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = partial(numba.njit, cache=True, error_model="numpy", no_cfunc_wrapper=True)

# The place of an integer's lowest set bit, in one instruction. For compiled code only.
trailing_zeros: Callable[[Any], int] = cast(Any, numbers.trailing_zeros)


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. Indices are not checked: validate them first.

    Prefer plain loops: copying into a slice, or indexing by an array, takes seconds to compile.
    """
    return cast(Function, _njit(nogil=True)(function))


def inlined(function: Function) -> Function:
    """For helpers of compiled loops that allocate nothing.

    Otherwise each call counts references to every array it is given, which costs more than
    most helpers do.
    """
    return cast(Function, _njit(forceinline=True, _nrt=False)(function))
