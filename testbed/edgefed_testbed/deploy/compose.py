"""The steps of docker-compose.yml that are not members: setting up, watching and concluding."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from edgefed.base.errors import InputError, RunError
from edgefed.base.storage import write_atomically
from edgefed.runs.folder import RunFolder
from edgefed.scenario import load_scenario
from edgefed.world import World, load_world, save_world
from edgefed_protocol.identity.keys import CLOUD, node_name
from edgefed_protocol.live.secrets import TOKEN_FILE
from edgefed_testbed.deploy import live_compose
from edgefed_testbed.deploy.experiment import load_deployed
from edgefed_testbed.deploy.packing import (
    CODE,
    FINISHED,
    copy_user_modules,
    deployed_world,
    pack_members,
)
from edgefed_testbed.launch import BaselineSet, RuntimeName
from edgefed_testbed.launch.baselines import load_baselines
from edgefed_testbed.launch.conclude import conclude
from edgefed_testbed.launch.prepare import claim_folder
from edgefed_testbed.launch.provision import member_names
from edgefed_testbed.launch.request import Request, unused_folder
from edgefed_testbed.launch.results import print_results
from edgefed_testbed.live import is_live
from edgefed_testbed.live.request import check_settings
from edgefed_testbed.user_code import run_apart

# Where the compose file mounts things.
USER_FILES, RUNS, VOLUMES = Path("/work"), Path("/runs/compose"), Path("/members")
LATEST = RUNS / "latest"
MEMBER_ID = 10001  # the image's user and group

_RUN_NAME = VOLUMES / CLOUD / "run"  # written last: the volumes are complete, and are this run's
_GIVE_UP = "To give the stopped run up, use `docker compose down --volumes`. Its folder will stay."
POLL_S = 0.5
LAST_LOOK_S = 3.0


def set_up(source: str, assignments: list[str]) -> None:
    """Make a new run with new keys, or get ready to carry on with a stopped one."""
    stopped = _stopped_run()
    _hand_over(keep_volumes=stopped is not None)
    out = stopped or unused_folder(Path(source).stem, RUNS)
    scenario = load_deployed(source, assignments)
    live_compose.check_file(scenario)
    request = Request(scenario, out, RuntimeName.FLOWER, bool(stopped))
    try:
        if stopped and is_live(stopped) != bool(scenario.functions):
            raise InputError("Only one of this scenario and the stopped run's has [functions].")
        if stopped and scenario.functions:
            check_settings(stopped, scenario)
        world = deployed_world(request)
    except InputError as error:
        raise InputError(f"{error} {_GIVE_UP}") if stopped else error from None
    volumes = {volume.name: volume for volume in VOLUMES.iterdir()}
    if not volumes.keys() >= set(member_names(world)):
        raise InputError(
            f"The scenario has {world.nodes} nodes, and docker-compose.yml has {len(volumes) - 2}. "
            "`edgefed deploy` writes compose files for any number."
        )
    with claim_folder(request, world) as run:
        copy_user_modules(world, run.path / CODE)
        if stopped:
            _refresh(world, run, volumes)
        else:
            _fill(world, run, volumes)
    print(f"{'Resuming' if stopped else 'Starting'} the run in {_on_host(run)}")
    if scenario.functions:
        live_compose.announce(run, world, volumes[node_name(0)], _on_host(run))


def _stopped_run() -> Path | None:
    if not _RUN_NAME.exists():
        return None
    run = RunFolder(RUNS / _RUN_NAME.read_text())
    if run.scenario.exists():
        # A live network is never over: its volumes hold its keys, and what its nodes owe.
        return None if _is_concluded(run) and not is_live(run.path) else run.path
    if (VOLUMES / CLOUD / FINISHED).exists():
        return None
    raise InputError(f"A stopped run's folder, {_on_host(run)}, is gone. {_GIVE_UP}")


def _hand_over(keep_volumes: bool) -> None:
    """All that is done as root. Docker makes mount points for root, whoever started it.

    From here on this process is the host's user, so the run's folders are theirs to remove. It
    shares a group with the members, so they can write there.
    """
    host = USER_FILES.stat()
    user = host.st_uid or MEMBER_ID
    if RUNS.parent.stat().st_uid == 0:
        os.chown(RUNS.parent, host.st_uid, host.st_gid)
    RUNS.mkdir(exist_ok=True)
    if not keep_volumes:
        _RUN_NAME.unlink(missing_ok=True)
        for left in VOLUMES.glob("*/*"):
            shutil.rmtree(left) if left.is_dir() else left.unlink()
    for folder in [RUNS, *VOLUMES.iterdir()]:
        os.chown(folder, user, MEMBER_ID)
        folder.chmod(0o775 if folder == RUNS else 0o770)
    os.setgroups([])
    os.setgid(MEMBER_ID)
    os.setuid(user)
    os.umask(0o002)


def _fill(world: World, run: RunFolder, volumes: dict[str, Path]) -> None:
    pack_members(world, run, volumes, {})
    for key in [*VOLUMES.glob("*/*.key"), *VOLUMES.glob(f"*/{TOKEN_FILE}")]:
        key.chmod(0o640)
    for spare in volumes.keys() - set(member_names(world)):
        (volumes[spare] / FINISHED).touch()
    # The host's user could not empty a folder that a member had made.
    run.log(CLOUD).parent.mkdir()
    run.checkpoints(CLOUD).mkdir(parents=True)
    LATEST.unlink(missing_ok=True)
    LATEST.symlink_to(run.path.name)
    write_atomically(_RUN_NAME, run.path.name.encode())


def _refresh(world: World, run: RunFolder, volumes: dict[str, Path]) -> None:
    copy_user_modules(world, *(volumes[name] / CODE for name in member_names(world)))
    for name in member_names(world):
        write_atomically(RunFolder(volumes[name]).scenario, world.scenario.to_toml().encode())
        if world.scenario.functions:
            save_world(world, RunFolder(volumes[name]).world)
        elif run.played and name != CLOUD:  # stopped before it could hear of the end
            (volumes[name] / FINISHED).touch()
    if world.scenario.functions:
        run.summary.unlink(missing_ok=True)


def latest_run() -> tuple[World, RunFolder]:
    run = RunFolder(LATEST.resolve())
    sys.path.append(str(run.path / CODE))
    return load_world(load_scenario(run.scenario), run.world), run


def show_results(baselines: BaselineSet) -> None:
    """Wait for the cloud, then add the baselines, the audit and the report."""
    world, run = latest_run()
    if world.scenario.functions:
        live_compose.conclude_when_stopped(world, run, _on_host(run))
        return
    os.nice(10)
    # While there is nothing else to do.
    run_apart(world.scenario, partial(load_baselines, world, run, baselines))
    _follow_cloud(run)
    # The ledger folds its write-ahead log into the database as it stops.
    _wait_until(lambda: not Path(f"{run.ledger}-wal").exists(), 10)
    summary = conclude(world, run, baselines, time.monotonic())
    print_results(summary, world.scenario, RunFolder(_on_host(run)))


def show_live(port: int) -> None:
    """Serve the run's page for as long as the run goes on."""
    from edgefed_testbed.report.watch import WatchServer

    run = RunFolder(LATEST.resolve())
    server = WatchServer(run.path, "0.0.0.0", port)
    print(f"Watch the run at {server.url}")
    if is_live(run.path):
        with suppress(KeyboardInterrupt):
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            server.serve_forever()
        return
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with suppress(RunError):  # which the other step reports
        _follow_cloud(run)
        _wait_until(lambda: _is_concluded(run), load_scenario(run.scenario).runtime.wait_s)
    time.sleep(LAST_LOOK_S)


def _follow_cloud(run: RunFolder) -> None:
    wait_s = load_scenario(run.scenario).runtime.wait_s
    log, last_touch, heard_s = run.log(CLOUD), 0, time.monotonic()
    while not (run.wall_time.exists() or run.summary.exists()):
        if log.exists() and (touch := log.stat().st_mtime_ns) != last_touch:
            last_touch, heard_s = touch, time.monotonic()
        if time.monotonic() - heard_s > wait_s:
            raise RunError(
                f"The cloud has been gone for {wait_s:g} s. Its logs are in {_on_host(run)}. "
                "`docker compose up` carries on with the run."
            )
        time.sleep(POLL_S)


def _wait_until(ready: Callable[[], bool], timeout_s: float) -> None:
    deadline_s = time.monotonic() + timeout_s
    while not ready() and time.monotonic() < deadline_s:
        time.sleep(POLL_S)


def _is_concluded(run: RunFolder) -> bool:
    return run.played and "audit" in run.read_summary()


def _on_host(run: RunFolder) -> Path:
    return Path(os.environ["EDGEFED_RUNS"], RUNS.name, run.path.name)
