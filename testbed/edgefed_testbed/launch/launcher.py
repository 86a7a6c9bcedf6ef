"""`edgefed run`, from the checked request to the finished folder."""

import gc
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from edgefed.base.errors import RunError
from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch import BaselineSet, RuntimeName
from edgefed_testbed.launch.baselines import keep_baselines, load_baselines
from edgefed_testbed.launch.conclude import conclude
from edgefed_testbed.launch.head_start import HeadStart
from edgefed_testbed.launch.inline import run_inline
from edgefed_testbed.launch.prepare import claim_folder, draw_world, resolve_world
from edgefed_testbed.launch.progress import Progress
from edgefed_testbed.launch.request import Request, resume_command
from edgefed_testbed.launch.rounds import RoundCallback
from edgefed_testbed.launch.supervisor import Supervisor
from edgefed_testbed.report.html import render
from edgefed_testbed.user_code import run_guarded

WATCH_EVERY_S = 0.25


def launch(request: Request, on_round: RoundCallback | None = None) -> dict[str, Any]:
    """Run what was asked for, and return its summary."""
    with ExitStack() as stack:
        with _few_collections():
            drawn = draw_world(request)
            head_start = stack.enter_context(HeadStart(drawn, RunFolder(request.out)))
            world = resolve_world(request, drawn)
        run = stack.enter_context(claim_folder(request, world))
        try:
            if not run.played:
                _play(request, world, run, head_start, on_round)
            # The keys have no more use, and without them the folder is safe to pass on.
            shutil.rmtree(run.members, ignore_errors=True)
            return conclude(world, run, request.baselines, request.asked_s)
        except KeyboardInterrupt:
            print(f"Stopped. To carry on: {resume_command(request)}", file=sys.stderr)
            raise
        except RunError as error:
            if not run.members.exists():
                raise
            raise RunError(
                f"{error}\n{run.members} keeps the private keys that resuming needs: "
                f"{resume_command(request)}"
            ) from None


@contextmanager
def _few_collections() -> Iterator[None]:
    """Importing torch makes objects that last, and sifting them takes a sixth of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*usual)


def _play(
    request: Request,
    world: World,
    run: RunFolder,
    head_start: HeadStart,
    on_round: RoundCallback | None,
) -> None:
    with Supervisor(run) as supervisor, Progress(run, world.scenario, on_round) as progress:
        if request.runtime != RuntimeName.INLINE:
            _start_members(request.runtime, world, run, supervisor)
        keep_baselines(run, head_start.finish())
        supervisor.start("baselines", partial(_in_background, world, run, request.baselines))
        if request.baselines == BaselineSet.ALL:  # as much work as the run, so it needs two cores
            rest = partial(load_baselines, world, run, request.baselines, backwards=True)
            supervisor.start("baselines-2", rest)
        if request.runtime == RuntimeName.INLINE:
            run_guarded(world.scenario, partial(run_inline, world, run, progress.update))
        while any(map(supervisor.is_running, ("cloud", "baselines", "baselines-2"))):
            supervisor.watch(WATCH_EVERY_S)
            progress.update()
    if not run.played:
        raise RunError(f"The cloud ended without a result. Its log is {run.log('cloud')}.")


def _start_members(
    runtime: RuntimeName, world: World, run: RunFolder, supervisor: Supervisor
) -> None:
    # Imported here, so that inline runs never load Flower or gRPC.
    from edgefed_testbed.launch.local import start_local
    from edgefed_testbed.launch.provision import provision

    provision(world, run)
    if runtime == RuntimeName.FLOWER:
        from edgefed_testbed.launch.flower import start_flower

        start_flower(world, run, supervisor)
    else:
        start_local(world, run, supervisor)


def _in_background(world: World, run: RunFolder, baselines: BaselineSet) -> None:
    os.nice(10)
    load_baselines(world, run, baselines)
    render(None)  # bundles the report's scripts, the first time on a machine
