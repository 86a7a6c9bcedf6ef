"""The two kinds of failure that the command line reports without a traceback."""


class EdgefedError(Exception):
    """A failure whose message names its cause and, where there is one, the fix."""

    exit_code = 1


class InputError(EdgefedError):
    """The user's file, setting or argument is wrong. Nothing was started or changed."""

    exit_code = 2


class RunError(EdgefedError):
    """A run or an audit failed."""
