"""Users' devices, from a table, a JSON file or Python, checked row by row."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from edgefed.access.multitask.offloading import Devices
from edgefed.base.errors import InputError
from edgefed.base.settings import canonical_keys, read_text, suggest, validate
from edgefed.scenario.access import LARGEST, MAX_DEVICES, SMALLEST, Constants
from edgefed.tables.columns import Column, fold

DeviceSource = str | os.PathLike[str] | Sequence[Mapping[str, Any]] | Mapping[str, Any]

MAX_JSON_BYTES = 1 << 28

COLUMNS = (
    Column("group", "text", ("group_id", "instance", "instance_id")),
    *(Column(name, "number", required=name != "beta") for name in Devices._fields[:-1]),
    Column("deadline_s", "limit"),
)
_KNOWN = {name for column in COLUMNS for name in (column.name, *column.aliases)}
_LEAST = np.array([0 if name in ("h", "alpha", "beta") else SMALLEST for name in Devices._fields])


@dataclass(frozen=True)
class DeviceTable:
    devices: Devices  # each field is [row]
    group: np.ndarray  # [row]: groups are numbered as they first appear
    names: list[Any] | None  # [group], or None if the devices are one group with no name
    source: str
    locate: Callable[[int], str]  # where a user finds a row, as in "line 7"
    unused: list[str]  # the input's other headings or keys

    @cached_property
    def sizes(self) -> np.ndarray:  # [group]
        return np.bincount(self.group)

    @cached_property
    def rows_by_group(self) -> np.ndarray:
        return np.argsort(self.group, kind="stable")

    @property
    def place_in_group(self) -> np.ndarray:  # [row], from 0
        starts = self.sizes.cumsum() - self.sizes
        return np.argsort(self.rows_by_group, kind="stable") - starts[self.group]

    def rows_of(self, groups: np.ndarray) -> np.ndarray:  # [group, device]
        """The rows of some groups of equal size."""
        starts = (self.sizes.cumsum() - self.sizes)[groups]
        return self.rows_by_group[starts[:, None] + np.arange(self.sizes[groups[0]])]

    def place(self, rows: Sequence[int] | np.ndarray) -> str:
        """For a message: where some rows of one group are."""
        listed = ", ".join(self.locate(int(row)) for row in rows[:4])
        more = f" and {len(rows) - 4} more" * (len(rows) > 4)
        group = "" if self.names is None else f" (group {self.names[self.group[rows[0]]]!r:.80})"
        return f"{self.source}, {listed}{more}{group}"


def load_devices(source: DeviceSource) -> tuple[DeviceTable, Constants]:
    """The devices, and the constants that came with them or else the defaults."""
    if not isinstance(source, str | os.PathLike):
        return _from_document(source, "devices")
    path = Path(source)
    if path.suffix.lower() == ".json":
        try:
            return _from_document(json.loads(read_text(path, MAX_JSON_BYTES)), str(path))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}.") from None

    from edgefed.tables.reader import open_table

    with open_table(path, COLUMNS) as table:
        devices = _checked(table.arrays(), str(path), table.layout.place, table.unused_headings)
    return devices, Constants()


def _from_document(document: Any, source: str) -> tuple[DeviceTable, Constants]:
    constants = Constants()
    if hasattr(document, "keys"):
        # Values are left alone: they may be long arrays, or a data frame's columns.
        keys = canonical_keys({str(key): key for key in document.keys()}, source)  # noqa: SIM118
        document = {name: document[key] for name, key in keys.items()}
        if "devices" in document:
            for key in document.keys() - {"devices", "constants"}:
                if key in Constants.model_fields or key.startswith("const"):
                    raise InputError(
                        f"{source}: '{key}' would be ignored. Use a 'constants' object."
                    )
            constants = validate(Constants, document.get("constants", {}), f"{source}, constants")
            document = document["devices"]
    if isinstance(document, list | tuple):
        document = _columns_of(document, source)
    if not isinstance(document, dict) or not document:
        raise InputError(f"{source} holds no devices. Give a list of them under 'devices'.")
    unused = [key for key in document if key not in _KNOWN]
    return _checked(_parsed(document, source), source, _device, unused), constants


def _device(row: int) -> str:
    return f"device {row + 1}"


def _columns_of(rows: Sequence[Any], source: str) -> dict[str, list[Any]]:
    spellings: dict[tuple[str, ...], list[str]] = {}
    columns: dict[str, list[Any]] = {}
    for index, row in enumerate(rows):
        if not isinstance(row, Mapping):
            raise InputError(
                f"{source}, {_device(index)}: write it as an object with named values."
            )
        keys = tuple(row)
        if keys not in spellings:
            spellings[keys] = list(canonical_keys(dict.fromkeys(map(str, keys)), source))
        for name, value in zip(spellings[keys], row.values(), strict=True):
            if name not in columns:
                # Other keys matter only for messages.
                columns[name] = [None] * len(rows) if name in _KNOWN else []
            if columns[name]:
                columns[name][index] = value
    return columns


def _parsed(given: Mapping[str, Any], source: str) -> dict[str, np.ndarray]:
    """The columns as the table reader gives them: numbers are floats, and NaN where absent."""
    columns: dict[str, np.ndarray] = {}
    for name, kind, aliases, required, *_ in COLUMNS:
        key = next((key for key in (name, *aliases) if key in given), None)
        if key is None and required:
            hint = suggest(name, given.keys() - _KNOWN).replace("Did you mean", "Is it")
            raise InputError(f"{source}, {_device(0)}: '{name}' is missing.{hint or ' Add it.'}")
        if key is None:
            continue
        values = given[key]
        stored_as = getattr(values, "dtype", np.dtype(object)).kind
        if stored_as in "iu" or (stored_as == "f" and kind != "text"):
            columns[name] = np.asarray(values, float if kind != "text" else None)
        elif isinstance(values, list | tuple) or np.ndim(values) == 1:
            convert = _number if kind != "text" else _label
            cells = [convert(value, name, source, row) for row, value in enumerate(values)]
            columns[name] = np.array(cells, float if kind != "text" else object)
        if name not in columns or columns[name].ndim != 1 or not columns[name].size:
            raise InputError(f"{source}: '{name}' must be a list with a value for each device.")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(column)}" for name, column in columns.items())
        raise InputError(f"{source}: the columns differ in length: {lengths}.")
    return columns


def _number(value: Any, name: str, source: str, row: int) -> float:
    try:
        if not isinstance(value, bool):
            return np.nan if value is None else float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{source}, {_device(row)}: '{name}' is {value!r:.80}, which is not a number.")


def _label(value: Any, name: str, source: str, row: int) -> str | int | None:
    if value is None or isinstance(value, str | int):
        return value
    return None if isinstance(value, float) and np.isnan(value) else str(value)


def _checked(
    columns: dict[str, np.ndarray], source: str, locate: Callable[[int], str], unused: list[str]
) -> DeviceTable:
    group, names = np.zeros(len(columns["alpha"]), np.int64), None
    if "group" in columns:
        group, names = _numbered(columns["group"].tolist(), source, locate)
    derived = "beta" not in columns
    columns.setdefault("beta", 1 - columns["alpha"])
    columns["deadline_s"] = _deadlines(
        columns.get("deadline_s", np.full(len(group), np.nan)), source, unused
    )
    values = np.array([columns[name] for name in Devices._fields])
    table = DeviceTable(Devices(*values), group, names, source, locate, unused)

    sound = (values.T >= _LEAST) & (values.T <= LARGEST)
    if not sound.all():
        row, field = np.argwhere(~sound)[0]
        cause = _fault(Devices._fields[field], values[field, row], _LEAST[field])
        if derived and Devices._fields[field] == "beta":
            cause = "'alpha' is over 1, so beta cannot be 1 − alpha. Give a beta as well."
        raise InputError(f"{table.place([row])}: {cause}")
    if table.sizes.max() > MAX_DEVICES:
        crowded = np.argmax(table.sizes > MAX_DEVICES)
        raise InputError(
            f"{table.place([np.flatnonzero(group == crowded)[MAX_DEVICES]])}: too many devices. "
            f"This group has {table.sizes[crowded]:,}, and the limit is {MAX_DEVICES}. "
            "Split it, by giving each device a 'group'."
        )
    return table


def _deadlines(given_s: np.ndarray, source: str, unused: list[str]) -> np.ndarray:
    """A device with no deadline gets the largest allowed, which no task can miss."""
    if np.isnan(given_s).any():
        for key in unused:
            if "deadline" in fold(key) or get_close_matches(fold(key), ["deadlines"], cutoff=0.75):
                raise InputError(
                    f"{source}: {key!r:.80} would be ignored, which leaves devices with no "
                    "deadline. Name it deadline_s, in seconds, or remove it."
                )
    return np.where(np.isnan(given_s) | (given_s == np.inf), LARGEST, given_s)


def _numbered(
    labels: list[Any], source: str, locate: Callable[[int], str]
) -> tuple[np.ndarray, list[Any]]:
    """Each row's group, numbered as they first appear, and the groups' names."""
    numbers: dict[Any, int] = {}
    group = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    spellings: dict[str, Any] = {}
    for name in numbers:
        first = spellings.setdefault(normalize("NFKC", str(name)).strip().casefold(), name)
        if name is None or first != name:
            cause = f"group {name!r:.80} may or may not be {first!r:.80}. Respell one."
            cause = "'group' is missing. Add it." if name is None else cause
            raise InputError(f"{source}, {locate(labels.index(name))}: {cause}")
    return group, list(numbers)


def _fault(name: str, value: float, least: float) -> str:
    if np.isnan(value):
        return f"'{name}' is missing. Add it."
    if value <= 0:
        return f"'{name}' is {value:g}. It must be {'positive' if least else 'zero or more'}."
    return f"'{name}' is {value:g}. It must be between {least:g} and {LARGEST:g}."
