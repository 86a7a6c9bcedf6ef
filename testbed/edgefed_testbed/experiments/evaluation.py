"""A saved model on any scenario, with the settings that it was trained with."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from edgefed.base.errors import InputError
from edgefed.base.model import load_model, model_settings
from edgefed.policies import BUILT_IN, load_policy
from edgefed.runs.files import RunFiles
from edgefed.runs.inline import simulate
from edgefed.scenario import Scenario, load_scenario, refuse_ignored
from edgefed.scenario.nodes import settings_of
from edgefed.scenario.per_node import policy_of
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
    given, saved = reading.scenario, _trained_with(file)
    # Nothing is aggregated, so a rule that the scenario names is not imported either.
    changes: dict[str, Any] = {"training.aggregation": "none", "aggregation": {}}
    changes |= {"agent": saved.get("agent", {}) | given.agent} | _node_settings(saved, given)
    scenario = given.resolved(changes)
    policies = {policy_of(scenario, node) for node in range(scenario.network.nodes)}
    if weights and not any(load_policy(name).learns for name in policies):
        raise InputError(f"'{scenario.policy}' has no weights, so {path} cannot be its model.")
    return scenario, run_guarded(scenario, partial(simulate, scenario, weights)).summary


def _trained_with(model: Path) -> dict[str, Any]:
    """A model from 0.2.0 holds no [agent] settings, but its run's folder does."""
    saved, run = model_settings(model), RunFiles(model.parent)
    if "agent" not in saved and model == run.model and run.world.exists():
        stored = load_scenario(run.scenario.resolve())
        return saved | {"agent": stored.agent if stored.policy == saved["policy"] else {}}
    return saved


def _node_settings(saved: dict[str, Any], given: Scenario) -> dict[str, Any]:
    """The policies and options that single nodes were trained with, unless `given` has others."""
    changes = {}
    for node, own in saved.get("nodes", {}).items():
        if int(node) >= given.network.nodes:
            continue
        asked, policy = settings_of(given.nodes, int(node)), own.get("policy")
        if policy and not asked.policy:
            if policy not in BUILT_IN:
                raise InputError(
                    f"Node {node} ran the policy {policy!r}. Loading that runs its code, so if you "
                    f"trust it, name it with --set nodes.{node}.policy."
                )
            changes[f"nodes.{node}.policy"] = policy
        if asked.policy in (None, policy):
            changes[f"nodes.{node}.agent"] = own.get("agent", {}) | asked.agent
    return changes
