"""The two kinds of failure that the command line reports without a traceback."""

import traceback
from contextlib import suppress


class EdgefedError(Exception):
    """A failure whose message names its cause and, where there is one, the fix."""

    exit_code = 1


class InputError(EdgefedError):
    """The user's file, setting or argument is wrong. Nothing was started or changed."""

    exit_code = 2


class RunError(EdgefedError):
    """A run or an audit failed."""


def log_failure(error: BaseException) -> str:
    """Returns the cause for the user. A traceback that helps to find it goes to standard error."""
    ours = isinstance(error, EdgefedError)
    if error.__cause__ or not ours:
        with suppress(OSError):  # the disk may be full
            traceback.print_exception(error)
    return str(error) if ours else f"{type(error).__name__}: {error}"
