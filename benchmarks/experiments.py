"""The RL environments' steps, and how well `edgefed compare` fills the cores and resumes."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from gymnasium.vector import SyncVectorEnv

from edgefed.envs import EdgeEnv, EdgeVectorEnv
from harness import best_seconds, report

STEPS = 50
RUNS = 120


def steps_per_s(env: EdgeEnv | EdgeVectorEnv | SyncVectorEnv) -> float:
    env.reset(seed=0)
    action = env.action_space.sample()
    seconds = best_seconds(lambda: [env.step(action) for _ in range(STEPS)], repeats=3)
    return STEPS * getattr(env, "num_envs", 1) / seconds


def compare_s(out: Path, runs: int, workers: int) -> float:
    command = [Path(sys.executable).with_name("edgefed"), "compare", "--policies=lfu"]
    command += [f"--seeds={runs}", f"--workers={workers}", f"--out={out}"]
    return best_seconds(partial(subprocess.run, command, check=True, capture_output=True), 1)


def main() -> None:
    report("EdgeEnv, with six greedy neighbours", steps_per_s(EdgeEnv()), "steps/s")
    vector = steps_per_s(EdgeVectorEnv(num_envs=64))
    report("EdgeVectorEnv, 64 replicas", vector, "steps/s")
    looped = steps_per_s(SyncVectorEnv([EdgeEnv] * 64))
    report("  over Gymnasium's SyncVectorEnv of 64", vector / looped, "times", at_least=2)
    shared = steps_per_s(EdgeVectorEnv(num_envs=64 * 7, node=None))
    report("EdgeVectorEnv, every node of 64 replicas", shared, "steps/s")

    cores = os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as scratch:
        report("compare: one run, with figure and report", compare_s(Path(scratch, "1"), 1, 1), "s")
        alone_s = compare_s(Path(scratch, "alone"), RUNS, 1)
        together_s = compare_s(Path(scratch, "together"), RUNS, cores)
        report(f"compare: {RUNS} runs of lfu on {cores} cores", together_s, "s")
        report("  speed over one core", alone_s / together_s, "times")
        report("  again, with every run stored", compare_s(Path(scratch, "alone"), RUNS, 1), "s")


if __name__ == "__main__":
    main()
