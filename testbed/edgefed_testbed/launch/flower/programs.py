"""Running Flower's own programs for one member, and finding out how its app ended."""

import multiprocessing
import os
import secrets
import signal
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib.metadata import distribution
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from edgefed.base.errors import RunError
from edgefed_protocol.flower.app_status import FAILED, FINISHED, PIPE_VARIABLE, STARTED
from edgefed_protocol.flower.compat import refuse_new_tasks
from edgefed_protocol.identity.keys import write_secret
from edgefed_protocol.identity.member import Member
from edgefed_testbed.launch.supervisor import free_ports

Job = Callable[[], object]

_LOOPBACK = "127.0.0.1"


def flower_home(member: Member) -> Path:
    """Flower's state holds tokens, so it stays with the keys and out of the run's folder."""
    home = member.folder / "flower"
    home.mkdir(exist_ok=True)
    home.chmod(0o700)
    return home


def bypass_proxy(address: str) -> None:
    """In a member's own process: Flower's clients would send even loopback traffic to a proxy."""
    given = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    if given != "*":
        host = address.rpartition(":")[0].strip("[]")
        os.environ["no_proxy"] = ",".join(filter(None, [given, _LOOPBACK, host]))


class Programs(NamedTuple):
    address: str  # of the server's APIs
    server: Job  # a SuperLink or a SuperNode
    superexec: Job  # starts the apps that the server hands it


def make_programs(
    member: Member,
    server: str,
    server_options: Sequence[object],
    superexec_options: Sequence[object],
) -> Programs:
    """Flower's command `server` on a free loopback port, and a SuperExec of its own."""
    [port], secret = free_ports(1), flower_home(member) / "superexec.key"
    # Only a SuperExec that can read this file is given tasks by the server's Runtime API.
    write_secret(secret, secrets.token_bytes(32))
    address, paired = f"{_LOOPBACK}:{port}", ("--superexec-auth-secret-file", secret)
    listening = "--host", _LOOPBACK, "--port", port, "--isolation", "process"
    calling = "--runtime-api-address", address
    return Programs(
        address,
        _program(member, server, *listening, *paired, *server_options),
        _program(member, "flower-superexec", *calling, *paired, *superexec_options),
    )


def _program(member: Member, name: str, *arguments: object) -> Job:
    """One of Flower's commands, to run in a fork. It is imported now, once for all forks."""
    main = load_command(name)

    def run() -> None:
        set_environment(member)
        sys.argv = [name, *map(str, arguments)]
        refuse_new_tasks()
        main()

    return run


def load_command(name: str) -> Job:
    return distribution("flwr").entry_points[name].load()


def set_environment(member: Member) -> None:
    os.environ.update(
        member.environment(),
        FLWR_HOME=str(flower_home(member)),
        # In stock rounds the apps are commands, which must find the user's modules too.
        PATH=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        PYTHONPATH=os.pathsep.join(sys.path),
    )


def host_app(member: Member, *jobs: Job) -> None:
    """Run the jobs until the app that they start has finished. Raises RunError if it failed.

    If the app or a job dies, the whole process group is killed, for the supervisor to start
    afresh. So there is never a second app beside a first.
    """
    path = flower_home(member) / "outcome"
    path.unlink(missing_ok=True)
    os.mkfifo(path, 0o600)
    os.environ[PIPE_VARIABLE] = str(path)
    processes = [multiprocessing.get_context("fork").Process(target=job) for job in jobs]
    for process in processes:
        process.start()
    try:
        outcome = _read_outcome(path, [process.sentinel for process in processes], member)
    finally:
        for process in processes:
            process.kill()
    if outcome.startswith(FAILED):
        raise RunError(outcome.removeprefix(FAILED).decode(errors="replace"))
    if outcome != FINISHED:
        print("The app or one of Flower's programs is gone. Starting again.", file=sys.stderr)
        os.killpg(0, signal.SIGKILL)


def _read_outcome(path: Path, sentinels: list[int], member: Member) -> bytes:
    pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    patience_s = member.world.scenario.runtime.wait_s
    # With no writer, the pipe would look closed before the app had opened it.
    with path.open("wb"):
        ready = wait([pipe, *sentinels], patience_s)
    if not ready:
        raise RunError(
            f"Flower did not start the app within {patience_s:g} s. "
            "Check that the cloud is running. If it is, this host may be too busy: raise "
            "runtime.wait_s, run fewer nodes here, or use --runtime local."
        )
    if pipe in ready and os.read(pipe, 1) == STARTED and pipe in wait([pipe, *sentinels]):
        return os.read(pipe, 4096)
    return b""
