"""The default run: its phases and memory, beside the inline runtime and a bare import."""

import subprocess
import sys

from edgefed.scenario import load_scenario
from harness import best_seconds, report
from watching import EDGEFED, watch_run


def command_seconds(*command: str) -> float:
    return best_seconds(lambda: subprocess.run(command, capture_output=True, check=False), 3)


def main() -> None:
    rounds = load_scenario().training.rounds
    watch_run("--set=training.rounds=1", "--set=evaluation.slots=4")  # fills numba's cache
    local, inline = watch_run(), watch_run("--runtime=inline")
    assert local.summary["model_sha256"] == inline.summary["model_sha256"]
    ended_s = local.round_ended_s
    trained_s = max(s for number, s in ended_s.items() if number <= rounds)
    report("default run, local", local.wall_s, "s", at_most=60)
    report("  launch to the end of the first round", ended_s[min(ended_s)], "s")
    report("  the other training rounds", trained_s - ended_s[min(ended_s)], "s")
    report("  evaluation", ended_s[rounds + 1] - trained_s, "s")
    report("  audit, net gains, report and exit", local.wall_s - ended_s[rounds + 1], "s")
    report("default run, inline", inline.wall_s, "s")
    report("local over inline", local.wall_s / inline.wall_s, "×")
    weighed = watch_run(memory_every_s=1)
    report(
        "peak proportional set size, all processes", weighed.peak_pss_bytes / 1e9, "GB", at_most=2.5
    )

    import_s = command_seconds(sys.executable, "-c", "import torch, flwr")
    report("bare `import torch, flwr`", import_s, "s")
    report(
        "launch to the end of the first round, over that",
        ended_s[min(ended_s)] / import_s,
        "×",
        at_most=3,
    )
    report("edgefed --help", command_seconds(EDGEFED, "--help"), "s", at_most=0.5)
    report("a scenario error", command_seconds(EDGEFED, "run", "--set=users=3"), "s", at_most=0.5)


if __name__ == "__main__":
    main()
