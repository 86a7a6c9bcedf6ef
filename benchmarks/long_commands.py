"""The commands that take minutes: each quick reproduction, and a run on Flower's runtime.

`all.py` runs this only if it is named. `serve` and `chaos` run the same services as that runtime,
but need several hosts or Docker.
"""

import sys
import tempfile
from pathlib import Path

from commands import seconds
from edgefed_testbed.experiments import STUDIES
from harness import report

FLOWER_RUN = "run --runtime flower --set training.rounds=5 --set evaluation.slots=40"


def main() -> None:
    for name in sys.argv[1:] or [*STUDIES, "flower"]:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "flower":
                report("run --runtime flower, 5 rounds", seconds(FLOWER_RUN, Path(scratch)), "s")
                continue
            line = f"reproduce {name} --quick"
            report(line, seconds(line, Path(scratch)), "s")
            report("  again, with every job stored", seconds(line, Path(scratch)), "s")


if __name__ == "__main__":
    main()
