"""An app that is loaded before Flower asks for it.

A SuperExec starts each app as a new command, which spends seconds on imports and is discarded if it
takes 30. A fork of the member has most of them already, and loads the rest while Flower connects.
"""

import multiprocessing
import sys
from contextlib import suppress

from edgefed_protocol.flower.compat import hand_over_apps
from edgefed_protocol.identity.member import Member
from edgefed_testbed.launch.flower.programs import Job, load_command, set_environment


def with_standby(member: Member, superexec: Job, command: str, prepare: Job) -> tuple[Job, Job]:
    """Two jobs: the SuperExec, and the one app that it will start as Flower's `command`."""
    main = load_command(command)
    superexec_end, app_end = multiprocessing.Pipe()

    def take_tasks() -> None:
        superexec_end.recv()  # Flower's 30 s begin when a task is taken
        hand_over_apps(superexec_end.send)
        superexec()

    def stand_by() -> None:
        set_environment(member)
        with suppress(Exception):  # it fails again in the app, which reports it
            prepare()
        app_end.send("ready")
        sys.argv = app_end.recv()
        main()

    return take_tasks, stand_by
