"""Turning a comparison's arguments into one checked scenario for each policy and swept value."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from edgefed.base.errors import InputError
from edgefed.base.settings import canonical_keys, parse_assignment, suggest
from edgefed.scenario import Reading, Scenario, read_scenario, refuse_ignored

MAX_RUNS = 100_000

_SET_BY_OPTIONS = {"seed", "policy"}
_USE_OPTIONS = "Use --seeds, --first-seed and --policies."


class Cell(NamedTuple):
    policy: str  # as the user named it, with any settings of its own
    point: tuple[str, ...]  # KEY=VALUE for each sweep
    scenario: Scenario

    @property
    def label(self) -> str:
        return "@".join([self.policy, *self.point])

    @property
    def swept(self) -> dict[str, Any]:
        return dict(map(parse_assignment, self.point))


def plan_cells(
    source: str, policies: str, assignments: Sequence[str], sweeps: Sequence[str], seeds: int
) -> list[Cell]:
    """The cells, policy by policy within each swept value."""
    names = _items(policies, "--policies")
    axes = [_sweep(text) for text in sweeps]
    if len({_key(axis[0]) for axis in axes}) < len(axes):
        raise InputError("A key is swept twice. List all its values in one --sweep.")
    if (runs := len(names) * seeds * math.prod(map(len, axes))) > MAX_RUNS:
        raise InputError(f"That is {runs:,} runs, over the limit of {MAX_RUNS:,}. Split it up.")
    points = list(itertools.product(*axes))
    # Mistakes in settings are reported before any policy, and so torch, is imported.
    for name, point in itertools.product(names, points):
        read_scenario(source, [*assignments, *point, *_own_settings(name)])
    options = {name: _option_names(name) for name in names}
    all_options = set().union(*options.values())
    for assignment in (*assignments, *points[0]):
        _check_someone_takes(assignment, all_options)
    readings = {
        (name, point): _read(source, name, options[name], [*assignments, *point])
        for point in points
        for name in names
    }
    refuse_ignored(list(readings.values()))
    return [
        Cell(name, point, _without_node_options(reading.scenario, all_options - options[name]))
        for (name, point), reading in readings.items()
    ]


def shared_scenario(source: str, assignments: Sequence[str], cells: Sequence[Cell]) -> Scenario:
    """What the cells share, or the first cell's if that is no whole scenario without a sweep."""
    try:
        return read_scenario(source, assignments).scenario
    except InputError:
        return cells[0].scenario


def read_for_policy(policy: str, source: str, assignments: Sequence[str]) -> Reading:
    """The scenario under a policy. A file's [agent] section is kept for the file's policy alone."""
    others = [each for each in assignments if _agent_option(each) is None]
    written = read_scenario(source, others).scenario
    foreign = written.resolved({"policy": policy}).policy != written.policy
    return read_scenario(source, [*["agent={}"] * foreign, *assignments, f"policy={policy}"])


def _read(source: str, name: str, options: set[str], shared: Sequence[str]) -> Reading:
    settings = [each for each in shared if _agent_option(each) in (None, *options)]
    return read_for_policy(name.partition("@")[0], source, [*settings, *_own_settings(name)])


def _without_node_options(scenario: Scenario, options: set[str]) -> Scenario:
    """Leave options that are meant for other policies out of [nodes.N.agent]."""
    kept = {
        f"nodes.{node}.agent": {key: x for key, x in own.agent.items() if key not in options}
        for node, own in scenario.nodes.items()
        if own.agent and not own.policy
    }
    return scenario.resolved(kept) if kept else scenario


def _own_settings(name: str) -> list[str]:
    settings = name.split("@")[1:]
    for key in map(_key, settings):
        if key in _SET_BY_OPTIONS:
            raise InputError(f"'{name}' cannot have a {key} of its own. {_USE_OPTIONS}")
    return settings


def _option_names(name: str) -> set[str]:
    from edgefed.policies import load_policy

    policy = Scenario().changed({"policy": name.partition("@")[0]}).policy
    return set(load_policy(policy).Options.model_fields)


def _check_someone_takes(assignment: str, options: set[str]) -> None:
    option = _agent_option(assignment)
    if option is not None and option not in options:
        raise InputError(
            f"None of these policies has the option 'agent.{option}'.{suggest(option, options)}"
        )


def _sweep(text: str) -> list[str]:
    key, equals, values = text.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"'{text}' is not KEY=A,B,C. Write, say, network.nodes=3,5,7.")
    if _key(text) in _SET_BY_OPTIONS:
        raise InputError(f"'{key}' cannot be swept. {_USE_OPTIONS}")
    return [f"{key.strip()}={value}" for value in _items(values, f"--sweep {key}")]


def _items(text: str, option: str) -> list[str]:
    """Split at the commas that are outside a list's brackets."""
    items = [item.strip() for item in re.split(r",(?![^\[]*\])", text) if item.strip()]
    if not items:
        raise InputError(f"{option} lists nothing. Separate its values with commas.")
    if len(set(items)) < len(items):
        raise InputError(f"{option} lists the same thing twice. Keep one.")
    return items


def _key(assignment: str) -> str:
    return next(iter(canonical_keys({parse_assignment(assignment)[0]: None}, assignment)))


def _agent_option(assignment: str) -> str | None:
    section, *keys = _key(assignment).split(".")
    return keys[0] if section == "agent" and keys else None
