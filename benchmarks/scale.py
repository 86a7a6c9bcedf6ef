"""More nodes and more rounds: CPU time per node and slot, and memory."""

import time

from edgefed.inline import InlineRun, initial_model
from edgefed.scenario import load_scenario
from edgefed.world import build_world
from harness import report
from watching import Watched, watch_run

SLOTS_PER_ROUND = load_scenario().training.slots_per_round
SHORT = ["--set=evaluation.slots=20"]


def process_cpu_us(watched: Watched, nodes: int, rounds: int) -> float:
    """Every member's CPU time over the training rounds after the first, per node and slot."""
    seen = [number for number in watched.member_cpu_s if number <= rounds]
    cpu_s = watched.member_cpu_s[max(seen)] - watched.member_cpu_s[min(seen)]
    return 1e6 * cpu_s / ((max(seen) - min(seen)) * SLOTS_PER_ROUND * nodes)


def inline_cpu_us(nodes: int, rounds: int) -> float:
    world = build_world(load_scenario("city", [f"network.nodes={nodes}"]))
    playing = InlineRun(world, initial_model(world)).rounds()
    next(playing)
    started_s = time.process_time()
    for _ in range(rounds):
        next(playing)
    return 1e6 * (time.process_time() - started_s) / (rounds * SLOTS_PER_ROUND * nodes)


def main() -> None:
    seven = watch_run("city", "--set=network.nodes=7", "--set=training.rounds=16", *SHORT)
    city = watch_run("city", "--set=training.rounds=8", *SHORT, memory_every_s=5)
    assert not city.summary["absent_nodes"]
    seven_us, city_us = process_cpu_us(seven, 7, 16), process_cpu_us(city, 50, 8)
    report("CPU per node and slot, 7 processes on city's catalogue", seven_us, "µs")
    report("the same with 50 processes, over that", city_us / seven_us, "×", at_most=1.5)
    report("peak proportional set size, 50 nodes", city.peak_pss_bytes / 1e9, "GB", at_most=12)

    seven_us = inline_cpu_us(7, 16)
    report("CPU per node and slot, inline, 7 nodes", seven_us, "µs")
    report(
        "the same with 1,000 nodes, over that", inline_cpu_us(1000, 1) / seven_us, "×", at_most=1.5
    )

    short, long = (
        watch_run(f"--set=training.rounds={rounds}", *SHORT, memory_every_s=0.5).peak_rss_bytes
        for rounds in (20, 200)
    )
    growth = max(long[name] / short[name] for name in short.keys() - {"baselines"})
    report("largest growth of a process from 20 to 200 rounds", growth, "×", at_most=1.1)


if __name__ == "__main__":
    main()
