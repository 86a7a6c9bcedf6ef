"""``edgefed evaluate``: a saved model on any scenario, with no further training."""

from pathlib import Path
from typing import Annotated

import typer

from edgefed.base.errors import InputError
from edgefed_testbed.cli.options import AsJson, Assignments, ScenarioName
from edgefed_testbed.cli.terminal import print_json


def evaluate(
    model: Annotated[Path, typer.Argument(help="A model.safetensors, or a run's folder.")],
    scenario: ScenarioName = "paper",
    policy: Annotated[
        str | None,
        typer.Option(metavar="MODULE:CLASS", help="Needed if the model's policy is your own."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Default: the scenario's.")] = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Evaluate a saved model on a scenario, with no further training."""
    from edgefed_testbed.user_code import use_one_thread

    use_one_thread()
    from edgefed.base.model import load_model
    from edgefed.policies import BUILT_IN, load_policy
    from edgefed.runs.folder import RunFolder
    from edgefed.runs.inline import simulate
    from edgefed_testbed.experiments.grid import scenario_for

    weights, saved_policy = load_model(RunFolder(model).model if model.is_dir() else model)
    if policy is None and saved_policy not in BUILT_IN:
        raise InputError(
            f"{model} was trained by the policy {saved_policy!r}. Loading that runs its code, so "
            "if you trust it, name it with --policy."
        )
    # Nothing is aggregated, so a rule that the scenario names is not imported either.
    settings = [*(assignments or []), "training.aggregation=none"]
    if seed is not None:
        settings.append(f"seed={seed}")
    chosen = scenario_for(policy or saved_policy, scenario, settings)
    if weights and not load_policy(chosen.policy).learns:
        raise InputError(f"'{chosen.policy}' has no weights, so {model} cannot be its model.")

    summary = simulate(chosen, weights).summary
    if as_json:
        print_json(summary)
        return
    print(f"{chosen.policy} on {scenario}, seed {chosen.seed}")
    print(f"{'cost':<14} {summary['cost']:.4g} per node and slot")
    for key in ("own_hit_rate", "shared_rate", "miss_rate", "late_rate"):
        print(f"{key.replace('_', ' '):<14} {summary[key]:.1%}")
