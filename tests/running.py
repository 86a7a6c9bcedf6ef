"""Starting real runs, and reaching into them."""

import csv
import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from edgefed.runs.folder import RunFolder

# Added to the caller's path, which may be what selects the code under test.
_PATH = filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")])
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join(_PATH)}
SMALL = {
    "policy": "toy_policies:Counting",
    "network.nodes": 3,
    "tasks.kinds": 20,
    "network.cache_bits": 2e6,
    "training.rounds": 6,
    "training.slots_per_round": 8,
    "training.replicas": 2,
    "evaluation.slots": 16,
}


def run_arguments(out, settings, *more):
    return ["run", "--out", str(out), *(f"--set={k}={v}" for k, v in settings.items()), *more]


def read_metrics(out):
    with RunFolder(out).metrics.open() as file:
        return list(csv.DictReader(file))


def wait_for(condition, what, timeout_s=240):
    deadline_s = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(0.02)
    return found


class LiveRun:
    def __init__(self, out, launcher):
        self.folder, self.launcher = RunFolder(out), launcher

    def events(self, name):
        return [event for event in self.folder.read_events() if event["event"] == name]

    def pause_in_round(self, number):
        """Let the run go on, and return once it stands in the middle of this round."""
        before = len(self.events("held"))
        self.folder.hold.write_text(str(number))

        def held():
            assert self.launcher.poll() is None, self.launcher.stderr.read()
            return len(self.events("held")) > before

        wait_for(held, f"round {number}")

    def release(self):
        self.folder.hold.unlink()

    def process(self, name):
        return psutil.Process(json.loads((self.folder.path / "processes.json").read_text())[name])

    def children(self):
        return psutil.Process(self.launcher.pid).children(recursive=True)

    def kill_outright(self):
        everyone = self.children()
        self.launcher.kill()
        for process in everyone:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: all(map(is_gone, everyone)), "the processes to end")
        self.release()

    def finish(self, expect=0):
        _, errors = self.launcher.communicate(timeout=600)
        assert self.launcher.returncode == expect, errors
        assert "Traceback" not in errors
        return errors if expect else self.folder.read_summary()


@contextmanager
def paused_run(out, settings, round_number, *more):
    """A run that stands in the middle of a round. Nothing of it outlives the block."""
    # The pace gives the hold time to be in place, however quick the machine.
    arguments = run_arguments(out, {"runtime.pace_s": 0.15} | settings, *more)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(["edgefed", *arguments], env=ENVIRONMENT, **pipes) as launcher:
        try:
            run = LiveRun(out, launcher)
            wait_for(lambda: run.folder.scenario.exists() or launcher.poll(), "the run's folder")
            run.pause_in_round(round_number)
            yield run
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in run.children() if launcher.poll() is None else []:
                    process.kill()
            launcher.kill()


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True
