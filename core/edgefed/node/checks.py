"""Checks on the actions and weights that a user's class returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.storage import Arrays
from edgefed.policies.interface import Action


def checked_action(action: object, rows: int) -> Action:
    if not isinstance(action, Action):
        raise InputError(
            f"The policy's act returned {type(action).__name__}. Return edgefed.Action(scores)."
        )
    scores = _column(action.scores, rows, "scores", np.float64)
    if np.isnan(scores).any():
        raise InputError("The policy gave a score that is not a number. Has its training diverged?")
    offload = None if action.offload is None else _column(action.offload, rows, "offload", np.bool_)
    cpu_weight, link_weight = (
        _weight(action, rows, name) for name in ("cpu_weight", "link_weight")
    )
    return Action(scores, offload, cpu_weight, link_weight)


def checked_weights(weights: object, source: str) -> Arrays:
    """A copy of a model that a user's class returned."""
    if not isinstance(weights, Mapping):
        raise InputError(f"{source} gave {type(weights).__name__}. Give a dictionary of arrays.")
    for name, array in weights.items():
        if not isinstance(name, str) or name.startswith("node-"):
            raise InputError(
                f"{source} has the key {name!r}. Use text that does not start 'node-'."
            )
        if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind not in "biuf":
            raise InputError(
                f"{source} gave {type(array).__name__} for {name!r}. Give a NumPy array of real "
                "numbers, such as tensor.detach().numpy()."
            )
    return {name: np.array(array) for name, array in weights.items()}


def _column(values: Any, rows: int, name: str, dtype: type) -> np.ndarray:
    try:
        column: np.ndarray = np.asarray(values, dtype).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The policy's {name} is not an array of numbers: {error}") from error
    if column.shape != (rows,):
        raise InputError(
            f"The policy's {name} has shape {column.shape}, but the view has {rows} rows. "
            "Return one value for each row."
        )
    return column


def _weight(action: Action, rows: int, name: str) -> np.ndarray | None:
    if getattr(action, name) is None:
        return None
    weight = _column(getattr(action, name), rows, name, np.float64)
    # Beyond these, a share could round to zero, and its task's delay and cost would be infinite.
    if not ((weight >= 1e-100) & (weight <= 1e100)).all():
        raise InputError(f"The policy's {name} must be positive and finite in every row.")
    return weight
