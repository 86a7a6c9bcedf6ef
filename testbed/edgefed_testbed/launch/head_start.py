"""Measuring the rules on a second core, while the launcher is still loading torch.

On a first run this also compiles the market's loops, which the launcher then only has to load.
"""

import multiprocessing
import signal
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

from edgefed.runs.folder import RunFolder
from edgefed.world import World
from edgefed_testbed.launch.baselines import absent_from_evaluation, measure_baseline, missing_rules
from edgefed_testbed.user_code import forking


class HeadStart:
    def __init__(self, world: World, run: RunFolder) -> None:
        # Nothing here would notice that a user's class hangs.
        rules = [] if world.scenario.own_classes or run.played else missing_rules(world, run)
        context = multiprocessing.get_context("fork")
        self._receiver, sender = context.Pipe(duplex=False)
        self._child = context.Process(target=self._measure, args=(world, rules, sender))
        with forking(), sender:
            if rules:
                self._child.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._receiver.close()

    def finish(self) -> dict[str, dict[str, Any]]:
        """The measures of the rules that are done by now."""
        self._stop()
        done = {}
        with suppress(EOFError):
            while self._receiver.poll():
                done.update(self._receiver.recv())
        return done

    def _stop(self) -> None:
        if self._child.is_alive():
            self._child.kill()
            self._child.join()

    def _measure(self, world: World, rules: list[str], sender: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the launcher's to handle
        self._receiver.close()  # so that the next `send` ends this process if the launcher is gone
        # Whatever fails here fails again in the launcher, which reports it.
        with suppress(Exception):
            for name in rules:
                sender.send({name: measure_baseline(world, name, absent_from_evaluation(world))})
