"""`edgefed.run` and `edgefed.compare`: the two commands, for scripts and notebooks."""

import gc
import json
import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from edgefed.base.errors import InputError
from edgefed.base.model import load_model
from edgefed.base.storage import Arrays
from edgefed.policies.interface import Policy
from edgefed.runs.folder import RunFolder
from edgefed.scenario import Scenario
from edgefed_testbed.experiments.comparison import Comparison, run_comparison
from edgefed_testbed.experiments.grid import plan_cells, shared_scenario
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.experiments.workers import Workers
from edgefed_testbed.headline import LOSSES
from edgefed_testbed.launch import BaselineSet, RuntimeName
from edgefed_testbed.launch.launcher import launch
from edgefed_testbed.launch.request import new_request, resume_request
from edgefed_testbed.launch.results import policy_rows, verdict
from edgefed_testbed.launch.rounds import RoundCallback, parse_metrics

Source = Scenario | str | Path  # a scenario, a preset's name or a TOML file
PolicyName = str | type[Policy]
Choice = TypeVar("Choice", bound=StrEnum)


@dataclass(repr=False)
class Run:
    """What `edgefed.run` returns. `pandas.DataFrame` takes each of its lists of rows."""

    folder: Path
    scenario: Scenario
    summary: dict[str, Any]  # as in summary.json

    @property
    def table(self) -> list[Row]:
        """A row for the policy, and one for each baseline."""
        return [
            {"policy": name}
            | {key: x for key, x in measures.items() if isinstance(x, float)}
            | {key: measures.get(key, 0) for key in LOSSES}
            | {"absent_nodes": measures.get("absent_nodes", [])}
            for name, measures in policy_rows(self.summary | {"wall_s": None}).items()
        ]

    @property
    def nodes(self) -> list[Row]:
        return self.summary["nodes"]

    @property
    def metrics(self) -> list[Row]:
        """A row for each round and node."""
        return parse_metrics(RunFolder(self.folder).metrics.read_text().splitlines())

    @property
    def slots(self) -> list[Row]:
        """A row for each slot, for the whole network."""
        return parse_metrics(RunFolder(self.folder).slots.read_text().splitlines())

    @property
    def model(self) -> Arrays:
        return load_model(RunFolder(self.folder).model)[0]

    def __repr__(self) -> str:
        return f"{verdict(self.summary, self.scenario)}\nResults: {self.folder}"


def run(
    scenario: Source | None = None,
    policy: PolicyName | None = None,
    *,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    runtime: str | None = None,
    baselines: str = "usual",
    out: str | Path | None = None,
    resume: bool = False,
    on_round: RoundCallback | None = None,
) -> Run:
    """Do what `edgefed run` does, but inline unless `runtime` says otherwise.

    `settings` holds dotted keys. `on_round` is called in this process as each round ends.
    """
    named = {key: x for key, x in {"policy": policy, "seed": seed}.items() if x is not None}
    assignments = _assignments({**(settings or {}), **named})
    chosen = _choice(RuntimeName, "runtime", runtime) if runtime else None
    folder = None if out is None else Path(out)
    with _as_source(scenario) as source:
        if resume:
            request = resume_request(source, assignments, folder, chosen)
        else:
            request = new_request(source, assignments, folder, chosen or RuntimeName.INLINE)
    for _, name in request.scenario.own_classes:
        if chosen == RuntimeName.FLOWER and name.startswith("__main__:"):
            raise InputError(f"Flower's processes cannot import {name}. Move it to a module.")
    try:
        request = replace(request, baselines=_choice(BaselineSet, "baselines", baselines))
        return Run(request.out, request.scenario, launch(request, on_round))
    finally:
        gc.unfreeze()  # the launcher froze what it shared with its children


def compare(
    scenario: Source = "paper",
    policies: Iterable[PolicyName] | Mapping[str, PolicyName] = (),
    *,
    seeds: int = 5,
    first_seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Iterable[Any]] | None = None,
    labels: Mapping[Any, str] | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
) -> Comparison:
    """Do what `edgefed compare` does. If `policies` is a mapping, its keys label them."""
    if not isinstance(seeds, Integral) or seeds < 1 or (workers is not None and workers < 1):
        raise InputError("seeds and workers are counts. Make each a whole number from 1.")
    if isinstance(policies, Mapping):
        given = {_text(policy): label for label, policy in policies.items()}
        listed = list(policies.values())
    else:
        listed = [policies] if isinstance(policies, str | type) else list(policies)
        given = {_text(each): each.__name__ for each in listed if isinstance(each, type)}
    if not listed:
        raise InputError('Name the policies to compare, as in policies=["lru", MyPolicy].')
    assignments = _assignments(settings or {})
    sweeps = [_sweep(key, values) for key, values in (sweep or {}).items()]
    with _as_source(scenario) as source:
        assert source
        cells = plan_cells(source, ",".join(map(_text, listed)), assignments, sweeps, seeds)
        base = shared_scenario(source, assignments, cells)
    first_seed = base.seed if first_seed is None else first_seed
    return run_comparison(
        base,
        cells,
        range(first_seed, first_seed + seeds),
        Workers(workers, cluster),
        name=Path(source).stem,
        out=None if out is None else Path(out),
        labels=given | {_text(key): str(label) for key, label in (labels or {}).items()},
        resume=resume,
    )


@contextmanager
def _as_source(scenario: Source | None) -> Iterator[str | None]:
    """A name that `load_scenario` takes, so that the commands' own checks apply."""
    if not isinstance(scenario, Scenario):
        yield None if scenario is None else str(scenario)
        return
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "scenario.toml")
        file.write_text(scenario.to_toml(), encoding="utf-8")
        yield str(file)


def _assignments(settings: Mapping[str, Any]) -> list[str]:
    assignments = []
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:  # an empty one asks for a section's defaults
            assignments += [f"{key}.{each}" for each in _assignments(value)]
        else:
            assignments.append(f"{key}={_text(value)}")
    return assignments


def _sweep(key: str, values: Iterable[Any]) -> str:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"The sweep of {key} is {values!r}, but it should be a list of values.")
    return f"{key}={','.join(map(_text, values))}"


def _text(value: Any) -> str:
    """A value as it is written after --set, and a class as module:Class."""
    if value is None:
        return "none"
    if isinstance(value, str | Path):
        return str(value)
    if not isinstance(value, type):
        try:
            return json.dumps(value, default=lambda array: array.tolist())
        except AttributeError:
            raise InputError(
                f"{value!r:.80} is no setting. Give a class, not an instance."
            ) from None
    name = f"{value.__module__}:{value.__qualname__}"
    with suppress(ImportError, AttributeError, ValueError):
        if pkgutil.resolve_name(name) is value:
            return name
    raise InputError(f"{name} cannot be found by its name. Define it outside any function.")


def _choice(choices: type[Choice], name: str, word: str) -> Choice:
    if word.lower() not in list(choices):
        raise InputError(f"{name} is '{word}'. Choose from {', '.join(choices)}.")
    return choices(word.lower())
