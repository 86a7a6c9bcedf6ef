from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edgefed_testbed.cli.options import AsJson, Assignments
from edgefed_testbed.cli.terminal import print_json, print_warnings
from edgefed_testbed.launch import BaselineSet, RuntimeName


def run(
    scenario: Annotated[
        str | None, typer.Argument(help="A preset's name or a TOML file.", show_default="paper")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="A policy's name, or module:Class.", show_default="bicc")
    ] = None,
    seed: Annotated[int | None, typer.Option(show_default="0")] = None,
    assignments: Assignments = None,
    runtime: Annotated[
        RuntimeName | None,
        typer.Option(
            help="Processes on loopback, the same on Flower's runtime, or one process.",
            show_default="local",
            case_sensitive=False,
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the results.", show_default="under runs/")
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on with the stopped run in --out.")
    ] = False,
    baselines: Annotated[
        BaselineSet,
        typer.Option(
            help="all adds more rules, clairvoyant, and the policy trained without federation.",
            case_sensitive=False,
        ),
    ] = BaselineSet.USUAL,
    as_json: AsJson = False,
) -> None:
    """Train and evaluate a policy, settle its trades, and audit the ledger."""
    from edgefed_testbed.launch.request import new_request, resume_request
    from edgefed_testbed.user_code import use_one_thread

    named = [f"{key}={x}" for key, x in (("policy", policy), ("seed", seed)) if x is not None]
    make_request = resume_request if resume else new_request
    request = make_request(scenario, [*(assignments or []), *named], out, runtime)

    use_one_thread()
    from edgefed.runs.folder import RunFolder
    from edgefed_testbed.headline import warnings
    from edgefed_testbed.launch.launcher import launch
    from edgefed_testbed.launch.results import print_results

    summary = launch(replace(request, baselines=baselines))
    if as_json:
        print_warnings(warnings(summary, request.scenario))
        print_json(summary)
    else:
        print_results(summary, request.scenario, RunFolder(request.out))
