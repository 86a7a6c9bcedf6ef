"""A saved model on any scenario, with the settings that it was trained with."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from edgefed.base.errors import InputError
from edgefed.base.model import agent_settings, load_model
from edgefed.policies import BUILT_IN, load_policy
from edgefed.runs.files import RunFiles
from edgefed.runs.inline import simulate
from edgefed.scenario import Scenario, load_scenario, refuse_ignored
from edgefed_testbed.experiments.grid import read_for_policy
from edgefed_testbed.user_code import run_guarded


def evaluate_model(
    path: Path, source: str, policy: str | None, assignments: Sequence[str]
) -> tuple[Scenario, dict[str, Any]]:
    """The scenario as it was run, and the evaluation's summary."""
    file = RunFiles(path).model if path.is_dir() else path
    weights, saved_policy = load_model(file)
    if policy is None and saved_policy not in BUILT_IN:
        raise InputError(
            f"{path} was trained by the policy {saved_policy!r}. Loading that runs its code, so "
            "if you trust it, name it with --policy."
        )
    reading = read_for_policy(policy or saved_policy, source, assignments)
    refuse_ignored([reading])
    if weights and not load_policy(reading.scenario.policy).learns:
        raise InputError(f"'{policy}' has no weights, so {path} cannot be its model.")
    agent = _trained_with(file, saved_policy) | reading.scenario.agent
    # Nothing is aggregated, so a rule that the scenario names is not imported either.
    scenario = reading.scenario.resolved(
        {"agent": agent, "training.aggregation": "none", "aggregation": {}}
    )
    return scenario, run_guarded(scenario, partial(simulate, scenario, weights)).summary


def _trained_with(model: Path, policy: str) -> dict[str, Any]:
    """A model from 0.2.0 holds no settings, but its run's folder does."""
    if (agent := agent_settings(model)) is not None:
        return agent
    run = RunFiles(model.parent)
    if model == run.model and run.world.exists() and run.scenario.exists():
        stored = load_scenario(run.scenario.resolve())
        return stored.agent if stored.policy == policy else {}
    return {}
