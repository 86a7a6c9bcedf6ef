"""Checkpoints: trees of numbers, arrays, tensors and containers, stored without pickle."""

import sys
from collections import deque
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from edgefed.base.errors import InputError
from edgefed.base.storage import Arrays, load_arrays, save_arrays

_SEQUENCES = {"list": list, "tuple": tuple, "set": set}
# Policies index arrays by task, and most of a large catalogue is never touched.
_SPARSE_FROM_SIZE = 1 << 14


class Checkpointed:
    """An object whose attributes are checkpointed without further code.

    They may hold numbers, arrays, generators, plain containers, torch modules or optimisers.
    """

    _not_checkpointed: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        """All that the next round depends on."""
        return {
            name: value.state_dict() if hasattr(value, "state_dict") else value
            for name, value in vars(self).items()
            if name not in self._not_checkpointed
        }

    def load_state(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            current = getattr(self, name, None)
            if current is not None and hasattr(current, "load_state_dict"):
                current.load_state_dict(saved)
            elif isinstance(current, dict) and isinstance(saved, dict):
                # In place, so that a Counter or defaultdict stays one.
                current.clear()
                dict.update(current, saved)
            else:
                setattr(self, name, saved)


def can_snapshot(value: Any) -> bool:
    try:
        _pack(value, {}, "")
    except InputError:
        return False
    return True


def save_snapshot(path: Path, state: dict[str, Any]) -> None:
    arrays: Arrays = {}
    save_arrays(path, "checkpoint", arrays, tree=_pack(state, arrays, "state"))


def load_snapshot(path: Path) -> dict[str, Any]:
    arrays, notes = load_arrays(path, "checkpoint")
    return _unpack(notes["tree"], arrays)


def _pack(value: Any, arrays: Arrays, where: str) -> Any:
    """The value as JSON, with its arrays moved into `arrays`."""

    def put(array: np.ndarray) -> str:
        name = str(len(arrays))
        arrays[name] = array
        return name

    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return ["scalar", put(np.asarray(value))]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        if value.size >= _SPARSE_FROM_SIZE:
            # By bits, so that −0.0 survives.
            used = np.flatnonzero(value.reshape(-1).view(f"u{value.itemsize}") != 0)
            if len(used) < value.size // 4:
                return ["sparse", value.shape, put(used), put(value.reshape(-1)[used])]
        return ["array", put(value)]
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return ["tensor", put(value.detach().cpu().numpy())]
    if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
        return ["generator", value.bit_generator.state]
    if isinstance(value, dict):
        pairs = [
            [_pack(key, arrays, where), _pack(item, arrays, f"{where}[{key!r}]")]
            for key, item in value.items()
        ]
        return ["dict", pairs]
    if type(value) in _SEQUENCES.values():
        return [type(value).__name__, [_pack(item, arrays, where) for item in value]]
    if isinstance(value, deque):
        return ["deque", [_pack(item, arrays, where) for item in value], value.maxlen]
    raise InputError(
        f"Cannot checkpoint {where}, a {type(value).__name__}. Give it state_dict() and "
        "load_state_dict(), or override your class's state() and load_state()."
    )


def _unpack(packed: Any, arrays: Arrays) -> Any:
    match packed:
        case ["scalar", name]:
            return arrays[name][()]
        case ["array", name]:
            return arrays[name]
        case ["sparse", shape, used, values]:
            array = np.zeros(shape, arrays[values].dtype)
            array.reshape(-1)[arrays[used]] = arrays[values]
            return array
        case ["tensor", name]:
            # Only a policy that has imported torch can have saved one.
            return sys.modules["torch"].tensor(arrays[name])
        case ["generator", state]:
            rng = np.random.default_rng()
            rng.bit_generator.state = state
            return rng
        case ["dict", pairs]:
            return {_unpack(key, arrays): _unpack(item, arrays) for key, item in pairs}
        case ["deque", items, maxlen]:
            return deque((_unpack(item, arrays) for item in items), maxlen)
        case [kind, items]:
            return _SEQUENCES[kind](_unpack(item, arrays) for item in items)
    return packed
