"""More nodes and more rounds: CPU time per node and slot, and memory."""

import time

from edgefed.runs.inline import InlineRun, initial_model
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from harness import report
from watching import Watched, watch_run

SLOTS_PER_ROUND = load_scenario().training.slots_per_round
MEMBERS = ("node", "cloud", "ledger")
SHORT = ["--set=evaluation.slots=20"]


def process_cpu_us(watched: Watched, rounds: int, *names: str) -> float:
    """The named processes' CPU time per node and slot, over training after the first round."""
    seen = [number for number in watched.cpu_s if number <= rounds]
    first, last = watched.cpu_s[min(seen)], watched.cpu_s[max(seen)]
    cpu_s = sum(last[name] - first[name] for name in last if name.startswith(names))
    node_slots = (max(seen) - min(seen)) * SLOTS_PER_ROUND * len(watched.summary["nodes"])
    return 1e6 * cpu_s / node_slots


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
    seven_us, city_us = process_cpu_us(seven, 16, *MEMBERS), process_cpu_us(city, 8, *MEMBERS)
    report("CPU per node and slot, 7 processes on city's catalogue", seven_us, "µs")
    report("the same with 50 processes, over that", city_us / seven_us, "×", at_most=1.5)
    for name in MEMBERS:
        report(f"  of that, in the {name}", process_cpu_us(city, 8, name), "µs")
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
