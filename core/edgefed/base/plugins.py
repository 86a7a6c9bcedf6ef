"""The registry of plug-ins: their kinds, the settings that name them, and how they are loaded."""

import pkgutil
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any

from edgefed.base.errors import InputError
from edgefed.base.settings import suggest


class PluginKind(Enum):
    """What messages call each kind, then the dotted scenario keys that name one."""

    POLICY = "policy", "policy", "nodes.*.policy"
    AGGREGATION = "aggregation rule", "training.aggregation", "aggregation.strategy"
    CONTRACT = "contract", "market.contract"
    WORKLOAD = "workload", "tasks.workload"
    BEHAVIOUR = "behaviour", "nodes.*.behaviour"
    FUNCTION = "function", "functions.*.python"

    def __init__(self, noun: str, *keys: str) -> None:
        self.noun, self.keys = noun, keys


def own_classes(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each ``module:Class`` in a dumped scenario, with the dotted key that names it."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from own_classes(value, f"{key}.")
        elif any(fnmatchcase(key, pattern) for kind in PluginKind for pattern in kind.keys):
            names = value if isinstance(value, list) else [value]
            yield from ((key, each) for each in names if isinstance(each, str) and _is_own(each))


def _is_own(name: str) -> bool:
    """Flower's strategies come with edgefed, so they count as built in."""
    return ":" in name and not re.fullmatch(r"flwr\.serverapp\.strategy:[A-Z]\w*", name)


def load_class(kind: PluginKind, name: str, built_in: Mapping[str, str], base: type) -> Any:
    """Import the subclass of `base` that `name` stands for.

    This runs code: pass only names that the user gave, never one read from stored data.
    """
    noun = kind.noun
    if name not in built_in and ":" not in name:
        raise InputError(
            f"There is no {noun} '{name}'.{suggest(name, built_in)} "
            f"Choose from {', '.join(built_in)}, or give your own as module:Class."
        )
    try:
        found = pkgutil.resolve_name(built_in.get(name, name))
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(
            f"Cannot load the {noun} '{name}': {error}.{_advice(name, error)}"
        ) from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        place = next((frame for frame in frames if frame.name == "<module>"), frames[-1])
        raise InputError(
            f"Cannot load the {noun} '{name}': importing it raised {error!r} at "
            f"{place.filename}, line {place.lineno}."
        ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"The {noun} '{name}' must be a subclass of edgefed.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"The {noun} '{name}' must define {' and '.join(missing)}.")
    return found


def _advice(name: str, error: Exception) -> str:
    """Nothing, if the fault is within the module: the error then says where."""
    module_name = name.partition(":")[0]
    if module_name.endswith(".py") or "/" in module_name:
        return " Name the module as for import, with dots for folders and no '.py'."
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        return " Its module must be in the current folder or on PYTHONPATH."
    # A module of Python's own, such as `code`, hides a user's file of the same name.
    file = getattr(sys.modules.get(module_name), "__file__", None)
    return f" That module is {file}." if file else ""
