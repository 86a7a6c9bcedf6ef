"""What the user asked to run, checked before anything heavy is imported or any file is made."""

import json
import secrets
import shlex
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from edgefed.base.errors import InputError
from edgefed.base.settings import look_up
from edgefed.runs.files import RunFiles
from edgefed.scenario import Scenario, load_scenario
from edgefed_testbed.launch import BaselineSet, RuntimeName


@dataclass(frozen=True)
class Request:
    scenario: Scenario
    out: Path
    runtime: RuntimeName
    resume: bool
    baselines: BaselineSet = BaselineSet.USUAL
    asked_s: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.scenario.runtime.rounds == "stock" and self.runtime != RuntimeName.FLOWER:
            raise InputError("Stock rounds go through Flower's SuperLink. Add --runtime flower.")


def new_request(
    source: str | None, assignments: list[str], out: Path | None, runtime: RuntimeName | None
) -> Request:
    if sys.platform != "linux" and runtime != RuntimeName.INLINE:
        raise InputError(
            "Runs of several processes need Linux. Add --runtime inline, which gives the same "
            "model and costs without a ledger, or use `docker compose up` in edgefed's repository."
        )
    scenario = load_scenario(source or "paper", assignments)
    out = out or unused_folder(Path(source or "paper").stem)
    stopped = RunFiles(out).scenario.exists() and not RunFiles(out).played
    require_unused(out, ", or add --resume to continue the run in it" if stopped else "")
    return Request(scenario, out, runtime or RuntimeName.LOCAL, resume=False)


def require_unused(out: Path, alternative: str = "") -> Path:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(
            f"{out} is already in use, and nothing in it was changed. "
            f"Choose another --out{alternative}."
        )
    return out


def unused_folder(name: str, parent: Path = Path("runs")) -> Path:
    # The folder is made only seconds later, so runs that start together cannot see each other's.
    return parent / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"


def resume_request(
    source: str | None, assignments: list[str], out: Path | None, runtime: RuntimeName | None
) -> Request:
    if out is None:
        raise InputError("--resume needs the folder of the stopped run. Add --out DIR.")
    run = RunFiles(out)
    if not run.scenario.exists():
        raise InputError(f"{out} holds no run to resume. Check --out, or leave out --resume.")
    scenario = load_scenario(source or run.scenario, assignments)
    for _, name in scenario.own_classes:
        # A run's folder may be someone else's, so it alone must not decide what is imported.
        if source is None and not any(name in given for given in assignments):
            options = " ".join(f"--set {shlex.quote(x)}" for x in _naming_own_classes(scenario))
            raise InputError(f"This run imports {name}. If you trust it, add {options}.")
    if run.genesis.exists() and not (run.members.exists() or run.played):
        raise InputError(
            f"The run in {out} has no results yet, and its keys are with its hosts or containers. "
            "Let it finish there. After `edgefed deploy`, copy the hosts' results into this folder."
        )
    return Request(scenario, out, _runtime_to_resume(run, scenario, runtime), resume=True)


def _runtime_to_resume(run: RunFiles, scenario: Scenario, asked: RuntimeName | None) -> RuntimeName:
    """Inline runs and runs of processes keep different checkpoints, and only one a ledger."""
    if run.genesis.exists():
        possible = [RuntimeName.LOCAL, RuntimeName.FLOWER]
    elif run.metrics.exists():
        possible = [RuntimeName.INLINE]
    else:  # stopped before it had begun
        possible = list(RuntimeName)
    if asked and asked not in possible:
        raise InputError(
            f"The run in {run.path} can only be resumed with --runtime {' or '.join(possible)}."
        )
    return asked or (RuntimeName.FLOWER if scenario.runtime.rounds == "stock" else possible[0])


def resume_command(request: Request) -> str:
    """What the user types to carry on with this run."""
    words = ["edgefed", "run", "--resume", "--out", str(request.out)]
    if request.runtime != RuntimeName.LOCAL:
        words.append(f"--runtime={request.runtime}")
    if request.baselines != BaselineSet.USUAL:
        words.append(f"--baselines={request.baselines}")
    words += [f"--set={each}" for each in _naming_own_classes(request.scenario)]
    return shlex.join(words)


def _naming_own_classes(scenario: Scenario) -> list[str]:
    """Assignments that change nothing, but name each of the user's classes."""
    values = {key: look_up(scenario.model_dump(), key) for key, _ in scenario.own_classes}
    return [f"{key}={x if isinstance(x, str) else json.dumps(x)}" for key, x in values.items()]
