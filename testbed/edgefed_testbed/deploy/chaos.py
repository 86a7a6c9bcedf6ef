"""`edgefed chaos`: a compose run with a plan's faults put in, and what they cost."""

import json
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from docker.errors import DockerException

from edgefed.base.errors import InputError, RunError
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import simulate
from edgefed.scenario import Scenario
from edgefed.world import World
from edgefed_testbed.deploy.packing import copy_user_modules
from edgefed_testbed.deploy.plan import Fault, Plan
from edgefed_testbed.deploy.project import Project
from edgefed_testbed.launch.prepare import resolve_world
from edgefed_testbed.launch.progress import Progress, latest_rows
from edgefed_testbed.launch.provision import member_names
from edgefed_testbed.launch.request import Request
from edgefed_testbed.user_code import run_guarded

REPORT_FILE, REPORT_VERSION = "chaos.json", 1
POLL_S = 0.1


@dataclass
class Outage:
    fault: Fault
    began_s: float
    restored_s: float | None = None
    recovered_s: float | None = None
    back_in_round: int | None = None

    def as_json(self) -> dict[str, Any]:
        def between(start_s: float | None, end_s: float | None) -> float | None:
            return round(end_s - start_s, 2) if start_s and end_s else None

        return self.fault.model_dump() | {
            "down_s": between(self.began_s, self.restored_s),
            "recovery_s": between(self.restored_s, self.recovered_s),
            "back_in_round": self.back_in_round,
        }


def run_chaos(plan: Plan, request: Request, compose_file: Path) -> dict[str, Any]:
    """Leave the run's folder in `request.out`, with the report that is returned."""
    world, out = resolve_world(request), request.out.resolve()
    with set_up_project(world, out, [compose_file]) as (project, run):
        conductor = _Conductor(plan, project, run, world.scenario)
        project.compose("up", "--detach", "--no-deps", *member_names(world), "results", quiet=True)
        conductor.conduct()
    summary = RunFolder(out).read_summary()
    undisturbed = partial(simulate, world, absent=summary["absent_nodes"])
    report = {
        "cost": summary["cost"],
        "cost_without_faults": run_guarded(world.scenario, undisturbed).summary["cost"],
        "absent_nodes": summary["absent_nodes"],
        **{key: summary[key] for key in ("missed_rounds", "dropped_updates")},
        **{key: summary["audit"][key] for key in ("trades", "void_trades", "reversed_trades")},
        "faults": [outage.as_json() for outage in conductor.outages],
    }
    return save_report(out, report)


def save_report(out: Path, report: dict[str, Any]) -> dict[str, Any]:
    report = {"version": REPORT_VERSION} | report
    write_atomically(out / REPORT_FILE, f"{json.dumps(report, indent=1)}\n".encode())
    return report


@contextmanager
def set_up_project(
    world: World, out: Path, compose_files: Sequence[Path], **more: str
) -> Iterator[tuple[Project, RunFolder]]:
    """A project whose members are ready to start. Afterwards only its run is left, in `out`."""
    with TemporaryDirectory() as files:
        _stage_files(world, Path(files))
        settings = {"SCENARIO": "chaos.toml", "FILES": files, "RUNS": str(out), **more}
        settings |= dict.fromkeys(("POLICY", "SEED", "SET"), "") | {"BASELINES": "usual"}
        project = Project(compose_files, {f"EDGEFED_{k}": value for k, value in settings.items()})
        out.mkdir(parents=True, exist_ok=True)
        try:
            with project:
                yield project, _set_up(project, out)
        except DockerException as error:
            raise RunError(f"Docker refused: {error}") from None
        finally:
            _lift_run(out)


def _stage_files(world: World, folder: Path) -> None:
    """Put all that the scenario names in one folder, for the set-up container to mount."""
    scenario = world.scenario
    tables = {"trace.path": scenario.trace.path, "network.sites": scenario.network.sites}
    for key, path in (tables | {"live.model": scenario.live.model}).items():
        if path:
            (folder / key).mkdir()
            copy = Path(shutil.copyfile(path, folder / key / Path(path).name))
            scenario = scenario.resolved({key: str(copy.relative_to(folder))})
    (folder / "chaos.toml").write_text(scenario.to_toml())
    copy_user_modules(world, folder)
    folder.chmod(0o755)


def _set_up(project: Project, out: Path) -> RunFolder:
    project.compose("up", "--build", "--detach", "setup")
    setup = project.container("setup")
    if code := setup.wait()["StatusCode"]:
        cause = setup.logs().decode().strip().removeprefix("edgefed: ")
        raise (InputError if code == InputError.exit_code else RunError)(cause)
    return RunFolder((out / "compose" / "latest").resolve())


def _lift_run(out: Path) -> None:
    """Compose keeps each of its runs in a folder of its own, and here there is only one."""
    for path in list(out.glob("compose/chaos-*/*")):
        path.rename(out / path.name)
    shutil.rmtree(out / "compose", ignore_errors=True)
    RunFolder(out).hold.unlink(missing_ok=True)


class _Conductor:
    """Has the broker hold each round of the plan halfway, and acts while it stands still."""

    def __init__(self, plan: Plan, project: Project, run: RunFolder, scenario: Scenario) -> None:
        self._plan, self._project, self._run, self._scenario = plan, project, run, scenario
        self.outages: list[Outage] = []
        self._agenda = plan.rounds
        self._hold_next()

    def conduct(self) -> None:
        results = self._project.container("results")
        with Progress(self._run, self._scenario) as progress:
            while results.status != "exited":
                progress.update()
                self._step()
                time.sleep(POLL_S)
                results.reload()
        if results.attrs["State"]["ExitCode"]:
            raise RunError(results.logs(tail=5).decode().strip().removeprefix("edgefed: "))

    def _step(self) -> None:
        self._note_recoveries()
        events = self._run.read_events()
        for event in events:
            if event["event"] == "run failed":
                raise RunError(f"The run did not survive the plan. {event['cause']}")
        if self._agenda and any(
            event["event"] == "held" and event["round"] == self._agenda[0] for event in events
        ):
            self._act_in(self._agenda.pop(0))
            self._hold_next()
        for outage in self._down():
            after_s = outage.fault.restore_after_s
            if after_s is not None and time.monotonic() >= outage.began_s + after_s:
                self._restore(outage)

    def _act_in(self, number: int) -> None:
        faults = [fault for fault in self._plan.faults if fault.round == number]
        for outage in self._down():
            hit_again = any(fault.member == outage.fault.member for fault in faults)
            if outage.fault.restore_round == number or hit_again:
                self._restore(outage)
        for fault in faults:
            print(f"round {number}: {fault.action} {fault.member}", file=sys.stderr)
            self._project.inflict(fault.action, fault.member)
            self.outages.append(Outage(fault, time.monotonic()))

    def _hold_next(self) -> None:
        write_atomically(self._run.hold, str(self._agenda[0] if self._agenda else "").encode())

    def _down(self) -> list[Outage]:
        return [outage for outage in self.outages if outage.restored_s is None]

    def _restore(self, outage: Outage) -> None:
        print(f"restore {outage.fault.member}", file=sys.stderr)
        outage.restored_s = time.monotonic()
        self._project.restore(outage.fault.action, outage.fault.member)

    def _note_recoveries(self) -> None:
        """A member has recovered when a round that it took part in is finished."""
        rows = latest_rows(self._run, self._scenario.network.nodes)
        for outage in self.outages:
            fault = outage.fault
            if outage.restored_s and not outage.recovered_s:
                for row in rows:
                    if int(row["round"]) >= fault.round and fault.node in (None, int(row["node"])):
                        outage.recovered_s = time.monotonic()
                        outage.back_in_round = int(row["round"])
