"""Scenarios: every setting of a run. The defaults are the `paper` preset."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import tomli_w
from pydantic import AfterValidator, Field, model_validator

from edgefed.base.errors import InputError
from edgefed.base.plugins import own_classes
from edgefed.base.settings import (
    Settings,
    assign,
    canonical_keys,
    look_up,
    parse_assignment,
    read_toml,
    suggest,
    validate,
)
from edgefed.scenario.access import Access
from edgefed.scenario.changes import Daily, Flash, Mobility
from edgefed.scenario.costs import Costs
from edgefed.scenario.fields import Name, unset_by
from edgefed.scenario.limits import MAX_NODE_KINDS, MAX_ROWS, MAX_STATE_CELLS
from edgefed.scenario.live import Function, FunctionName, Live
from edgefed.scenario.migration import FORMAT_VERSION, is_stored, migrate
from edgefed.scenario.network import Network
from edgefed.scenario.nodes import NodeSettings, check_nodes
from edgefed.scenario.runtime import Runtime
from edgefed.scenario.tasks import Tasks
from edgefed.scenario.trace import Trace
from edgefed.scenario.trading import Trading
from edgefed.scenario.training import Evaluation, Training
from edgefed.scenario.unused import Unused, unused_settings

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}

# Keys that hold a path, which a scenario file gives relative to itself.
_PATH_KEYS = [("trace", "path"), ("network", "sites"), ("live", "model")]


def _known_version(version: int) -> int:
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(f"this edgefed reads versions 1 to {FORMAT_VERSION}. Upgrade edgefed.")
    return FORMAT_VERSION


class Scenario(Settings):
    version: Annotated[int, AfterValidator(_known_version)] = FORMAT_VERSION
    seed: int = Field(0, ge=0, lt=2**63)
    policy: Name = "bicc"
    network: Network = Network()
    tasks: Tasks = Tasks()
    trace: Trace = Trace()
    costs: Costs = Costs()
    market: Trading = Trading()
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    runtime: Runtime = Runtime()
    access: Access | None = None  # without it, every request goes straight to its node
    daily: Annotated[Daily | None, unset_by("none")] = None
    flash: Annotated[Flash | None, unset_by("none")] = None
    mobility: Annotated[Mobility | None, unset_by("none")] = None
    live: Live = Live()
    functions: dict[FunctionName, Function] = Field(default_factory=dict)  # that live nodes serve
    workload: dict[str, Any] = Field(default_factory=dict)  # checked by the chosen workload
    agent: dict[str, Any] = Field(default_factory=dict)  # checked by the chosen policy
    aggregation: dict[str, Any] = Field(default_factory=dict)  # checked by the chosen rule
    nodes: dict[str, NodeSettings] = Field(default_factory=dict)  # by the node's number

    @property
    def own_classes(self) -> list[tuple[str, str]]:
        """Each of the user's own ``module:Class`` names, with the dotted key that gives it."""
        return list(own_classes(self.model_dump()))

    @property
    def changes_over_time(self) -> bool:
        return bool(self.daily or self.flash or self.mobility)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        nodes, kinds = self.network.nodes, self.tasks.kinds
        for key, count in [
            ("training.participants", self.training.participants),
            ("training.buffer", self.training.buffer),
            ("runtime.quorum", self.runtime.quorum),
        ]:
            if count and count > nodes:
                raise ValueError(f"{key} is {count}, but there are only {nodes} nodes. Lower it.")
        check_nodes(self.nodes, nodes)
        if any(node >= nodes for node in self.market.refusing):
            raise ValueError(f"market.refusing may name only nodes 0 to {nodes - 1}.")
        if self.flash:
            self.flash.check(nodes, self.evaluation.slots)
        replicas = max(self.training.replicas, self.evaluation.replicas)
        users = self.network.users
        if replicas * (sum(users) if isinstance(users, list) else nodes * users) > MAX_ROWS:
            raise ValueError(
                f"all nodes and replicas together may have {MAX_ROWS:,} users at most. "
                "Lower network.users or the replicas."
            )
        if nodes * kinds > MAX_NODE_KINDS or nodes * replicas * kinds > MAX_STATE_CELLS:
            raise ValueError(
                f"{nodes:,} nodes, {replicas} replicas and {kinds:,} task kinds are too many "
                f"together. Keep nodes × kinds within {MAX_NODE_KINDS:,}, and "
                f"nodes × replicas × kinds within {MAX_STATE_CELLS:,}."
            )
        return self

    def changed(self, changes: dict[str, Any]) -> "Scenario":
        """A copy with some dotted keys set, as in ``{"network.nodes": 3}``.

        A change that would have no effect is refused.
        """
        reading = _read(self.resolved(changes), self.model_dump(), "scenario")
        refuse_ignored([reading])
        return reading.scenario

    def resolved(self, decided: dict[str, Any]) -> "Scenario":
        """A copy that records values which a workload has decided."""
        document = self.model_dump()
        for key, value in decided.items():
            assign(document, key, str(value) if isinstance(value, Path) else value)
        return validate(Scenario, document, "scenario")

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))


_DEFAULTS = Scenario().model_dump()


class Reading(NamedTuple):
    """A scenario, with the settings that have no effect in it."""

    scenario: Scenario
    unused: dict[str, Unused]
    ignored: dict[str, str]  # those of them that the user set, each with its message


def load_scenario(source: str | Path = "paper", assignments: Iterable[str] = ()) -> Scenario:
    """Read a preset or a TOML file, then apply ``KEY=VALUE`` assignments."""
    reading = read_scenario(source, assignments)
    refuse_ignored([reading])
    return reading.scenario


def refuse_ignored(readings: Sequence[Reading]) -> None:
    """Refuse a setting that the user gave, if it has no effect in any of these scenarios."""
    for reading in readings:
        for key, message in reading.ignored.items():
            if all(key in other.unused for other in readings):
                raise InputError(message)


def read_scenario(source: str | Path, assignments: Iterable[str] = ()) -> Reading:
    """Like `load_scenario`, for a sweep in which a setting may matter to some points only."""
    path, name = PRESETS.get(str(source).lower(), Path(source)), f"scenario {source}"
    if not path.exists():
        raise InputError(
            f"'{source}' is neither a file nor a preset.{suggest(str(source), PRESETS)} "
            f"The presets are {', '.join(PRESETS)}."
        )
    if path.is_dir():
        raise InputError(f"{source} is a folder. Name a file, such as {path / 'scenario.toml'}.")
    document = canonical_keys(read_toml(path), str(source))
    if not document:
        raise InputError(f"{source} holds no settings. For the defaults, use the preset 'paper'.")
    was_current = document.get("version") == FORMAT_VERSION
    migrate(document)
    _anchor_paths(document, path.parent)

    inherited = _DEFAULTS
    if path in PRESETS.values() or is_stored(document):
        written = validate(Scenario, document, name)
        inherited = written.model_dump()
        # Only a user's edit puts a value in a key that this version would have stored as default.
        for unused in unused_settings(written).values() if was_current else ():
            if not unused.recorded:
                assign(inherited, unused.key, _default(unused.key))

    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        assign(document, *parse_assignment(assignment))
    _anchor_paths(document, Path.cwd())
    return _read(validate(Scenario, document, name), inherited, name)


def _read(scenario: Scenario, inherited: dict[str, Any], name: str) -> Reading:
    """Values that are `inherited`, as from a preset, are not the user's and are dropped quietly."""
    unused, document = unused_settings(scenario), scenario.model_dump()
    ignored, dropped = {}, {}
    for key, each in unused.items():
        value, default = look_up(document, key), _default(key)
        if value not in (default, look_up(inherited, key)):
            ignored[key] = f"{name}: {each.message}"
        if value != default and not each.recorded:
            dropped[key] = copy.copy(default)
    return Reading(scenario.resolved(dropped) if dropped else scenario, unused, ignored)


def _default(key: str) -> Any:
    if key.startswith("nodes."):
        return getattr(NodeSettings(), key.split(".")[-1])
    return look_up(_DEFAULTS, key)


def _anchor_paths(document: dict[str, Any], folder: Path) -> None:
    for section, key in _PATH_KEYS:
        values = document.get(section)
        if isinstance(values, dict) and isinstance(values.get(key), str):
            # Path.expanduser raises on a name that merely starts with ~.
            values[key] = str((folder / os.path.expanduser(values[key])).resolve())  # noqa: PTH111
