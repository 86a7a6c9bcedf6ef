"""``edgefed evaluate``: a saved model on any scenario, with no further training."""

from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson, Assignments, ScenarioName
from edgefed_testbed.cli.terminal import print_json, print_warnings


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
    from edgefed_testbed.experiments.evaluation import evaluate_model
    from edgefed_testbed.headline import warnings

    settings = [*(assignments or []), *([] if seed is None else [f"seed={seed}"])]
    chosen, summary = evaluate_model(model, scenario, policy, settings)
    print_warnings(warnings(summary, chosen))
    if as_json:
        print_json(summary)
        return
    print(f"{chosen.policy} on {scenario}, seed {chosen.seed}")
    print(f"{'cost':<14} {summary['cost']:.4g} per node and slot")
    for key in ("own_hit_rate", "shared_rate", "miss_rate", "late_rate"):
        print(f"{key.replace('_', ' '):<14} {summary[key]:.1%}")
