"""Finding a policy, aggregation rule or contract by its name or as ``module:Class``."""

import pkgutil
from collections.abc import Mapping
from typing import Any

from edgefed.errors import InputError
from edgefed.settings import suggest


def load_class(name: str, built_in: Mapping[str, str], base: type, noun: str) -> Any:
    """Import the subclass of `base` that `name` stands for.

    This runs code: pass only names that the user gave, never one read from stored data.
    """
    if name not in built_in and ":" not in name:
        raise InputError(
            f"There is no {noun} '{name}'.{suggest(name, built_in)} "
            f"Choose from {', '.join(built_in)}, or give your own as module:Class."
        )
    try:
        found = pkgutil.resolve_name(built_in.get(name, name))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(
            f"Cannot load the {noun} '{name}': {error}. "
            "Its module must be in the current folder or on PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"The {noun} '{name}' must be a subclass of edgefed.{base.__name__}.")
    return found
