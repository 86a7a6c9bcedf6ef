"""Latency on a real log: edgefed, groupcache, and LRU at each node, side by side.

    python benchmarks/live_latency.py LOG SHARE [--equal-costs] [--policy P]

Each of seven nodes has SHARE of the catalogue's bytes. The nodes are 10 ms apart, and get 200
requests a second in all, so the NASA log takes 2.3 minutes and web07 6.3.
"""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from scipy.special import ndtri

import live_systems as systems
from edgefed import load_scenario, simulate
from edgefed.workloads.traces.log import Log, read_log
from edgefed.workloads.traces.workload import assign_nodes
from edgefed_testbed.live.load import send_all, summarise
from harness import report

NODES, LINK_DELAY_S, RATE_PER_S, MEASURED_SHARE = 7, 0.010, 200, 0.4
MEAN_COMPUTE_S, COMPUTE_SIGMA = 0.1, 1.5
MEAN_BYTES, SIZE_SIGMA = 10_000, 0.7
TARGETS = {"nasa": 0.5, "web07": 0.75}  # of groupcache's mean latency


def draw_objects(log: Log, compute_sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Each object's time and size: independent lognormals, from the halves of its name's hash."""
    halves = log.objects.hashes.astype(np.uint64).view(np.uint32).reshape(-1, 2).T
    time_z, size_z = ndtri((halves + 0.5) / 2**32)
    return (
        MEAN_COMPUTE_S * np.exp(compute_sigma * time_z - compute_sigma**2 / 2),
        MEAN_BYTES * np.exp(SIZE_SIGMA * size_z - SIZE_SIGMA**2 / 2),
    )


def compare_with_simulation(folder: Path) -> None:
    """Rates by request over the end of the log that the nodes wrote, live and simulated."""
    summary = simulate(load_scenario(folder / "simulation.toml")).summary
    simulated = {"hit": summary["request_hit_rate"], "shared": summary["request_shared_rate"]}
    with (folder / "requests.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["time"]))
    served = [row["served"] for row in rows[-round(MEASURED_SHARE * len(rows)) :]]
    live = {how: served.count(how) / len(served) for how in simulated}
    for rates in (live, simulated):
        rates["miss"] = 1 - sum(rates.values())
    for how, rate in live.items():
        what = f"  {how} rate: {rate:.1%} live, {simulated[how]:.1%} simulated"
        report(what, 100 * abs(rate - simulated[how]), "points", at_most=3)


def main(path: Path, share: float, equal_costs: bool, policy: str | None) -> None:
    scenario = load_scenario("paper", [f"trace.path={path}", f"network.nodes={NODES}"])
    log = read_log(scenario.trace)
    compute_s, size_bytes = draw_objects(log, 0 if equal_costs else COMPUTE_SIGMA)
    paths = list(map(systems.object_path, range(len(compute_s)), compute_s, size_bytes))
    requests = list(enumerate(zip(assign_nodes(log, scenario), log.objects.codes, strict=True)))
    cache_bytes = round(share * size_bytes.sum())
    settings = {
        "network": {"nodes": NODES, "cache_bits": 8 * cache_bytes},
        "live": {"link_delay_s": LINK_DELAY_S, "request_log": True},
    } | ({"policy": policy} if policy else {})
    starters = {
        "edgefed": lambda url: systems.edgefed(url, settings),
        "groupcache": lambda url: systems.groupcache(url, NODES, cache_bytes, LINK_DELAY_S),
        "LRU at each node": lambda url: systems.groupcache(url, NODES, cache_bytes, alone=True),
    }

    print(f"{path.name}, {share:.0%} at each node{', equal costs' * equal_costs}", flush=True)
    means_s = {}
    with ExitStack() as stack, ProcessPoolExecutor(len(starters)) as senders:
        services = {name: stack.enter_context(systems.service()) for name in starters}
        started = {name: stack.enter_context(starters[name](url)) for name, url in services.items()}
        sending = {
            name: senders.submit(
                send_all,
                [(i / RATE_PER_S, system.urls[node] + paths[code]) for i, (node, code) in requests],
                {},
            )
            for name, system in started.items()
        }
        for name, outcomes in sending.items():
            measured = summarise(outcomes.result()[-round(MEASURED_SHARE * len(requests)) :])
            assert not measured["errors"], measured["statuses"]
            means_s[name] = measured["latency_s"]["mean"]
            report(f"  {name}: mean latency", 1000 * means_s[name], "ms")
            report(f"  {name}: 99th percentile", 1000 * measured["latency_s"]["p99"], "ms")
            report(f"  {name}: computing, whole log", systems.computed_s(services[name]), "s")
            report(f"  {name}: its own CPU, whole log", started[name].cpu_s(), "s")
    target = next((x for name, x in TARGETS.items() if name in path.name and not equal_costs), None)
    ratio = means_s["edgefed"] / means_s["groupcache"]
    report("  edgefed's mean latency / groupcache's", ratio, at_most=target)
    compare_with_simulation(started["edgefed"].folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("share", type=float)
    parser.add_argument("--equal-costs", action="store_true")
    parser.add_argument("--policy")
    main(**vars(parser.parse_args()))
