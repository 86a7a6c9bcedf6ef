"""Each public function: its first call in a new process, later calls, and ten times the input.

The first call loads libraries and compiled code. `commands` has the time to compile that.
"""

import inspect
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import edgefed
from harness import best_seconds, report

Call = Callable[[], object]
Case = Callable[[int, Path], Call]  # given a scale and a scratch folder


def short(scale: int, policy: str) -> "edgefed.Scenario":
    settings = f"training.rounds={scale}", f"evaluation.slots={20 * scale}", f"policy={policy}"
    return edgefed.load_scenario("paper", settings)


def weights(scale: int) -> dict[str, np.ndarray]:
    return {f"layer{i}": np.ones(10_000 * scale, np.float32) for i in range(10)}


def load_scenario(scale: int, folder: Path) -> Call:
    nodes, path = 100 * scale, folder / "scenario.toml"
    path.write_text(f"[network]\nnodes = {nodes}\nneighbours = 6\nusers = {[25] * nodes}\n")
    return lambda: edgefed.load_scenario(path, ["seed=1"])


def changed(scale: int, folder: Path) -> Call:
    scenario = load_scenario(scale, folder)()
    return lambda: scenario.changed({"seed": 2})


def simulate(scale: int, _: Path) -> Call:
    scenario = short(scale, "bicc")
    return lambda: edgefed.simulate(scenario)


def run(scale: int, folder: Path) -> Call:
    scenario = short(scale, "bicc")
    return lambda: edgefed.run(scenario, out=tempfile.mkdtemp(dir=folder))


def compare(scale: int, folder: Path) -> Call:
    scenario = short(scale, "bicc")
    # A new folder for each call, or later calls would only read the first one's results.
    return lambda: edgefed.compare(
        scenario, ["bicc", "lfu"], seeds=2, out=tempfile.mkdtemp(dir=folder)
    )


def save_model(scale: int, folder: Path) -> Call:
    model = weights(scale)
    return lambda: edgefed.save_model(folder / "model", model, "bicc")


def load_model(scale: int, folder: Path) -> Call:
    save_model(scale, folder)()
    return lambda: edgefed.load_model(folder / "model")


def device_columns(groups: int) -> dict[str, np.ndarray]:
    """Drawn here, as `sample_devices` would load the solver before its first call."""
    rng, devices = np.random.default_rng(0), 4 * groups
    bits = rng.uniform(1e3, 5e5, devices)
    columns = {"group": np.arange(devices) // 4, "input_bits": bits, "cycles": 3000 * bits}
    columns |= {"local_hz": np.full(devices, 5e8), "deadline_s": np.full(devices, 3.0)}
    return columns | {"h": rng.random(devices), "alpha": rng.random(devices)}


def solve(scale: int, _: Path) -> Call:
    columns = device_columns(1_000 * scale)
    return lambda: edgefed.solve(columns)


def estimated_split(scale: int, _: Path) -> Call:
    from edgefed.node.subarea import Subarea
    from edgefed.workloads.building import build_world

    subarea = Subarea(build_world(edgefed.load_scenario("scarce")), 0, "train", 8 * scale)
    view = subarea.look(0)
    return lambda: edgefed.estimated_split(subarea.site, view)


def combine(scale: int, _: Path) -> Call:
    from edgefed.federation.aggregation import load_aggregation

    rule = load_aggregation(edgefed.Scenario().training)
    updates = [edgefed.Update(node, weights(scale), 1.0 + node, 1) for node in range(7)]
    return lambda: rule.combine(updates, rule.shares(updates))


def share_price(scale: int, _: Path) -> Call:
    from edgefed.contracts import load_contract

    contract, trades = load_contract("paper", 1e-7, 5e-10), np.arange(1_000 * scale)
    bits, q = 300_000 + trades, trades % 1_000
    return lambda: contract.share_price(bits, q)


def evaluate_agent(scale: int, _: Path) -> Call:
    from edgefed import envs

    scenario = short(scale, "greedy")
    actions = np.zeros(
        (scenario.evaluation.replicas * scenario.network.nodes, scenario.tasks.kinds)
    )
    return lambda: envs.evaluate_agent(scenario, lambda _: actions, ["cache"])


# Each function's case, and its small input.
CASES: dict[str, tuple[Case, str]] = {
    "load_scenario": (load_scenario, "100 nodes"),
    "Scenario.changed": (changed, "100 nodes"),
    "simulate": (simulate, "bicc, 1 round and 20 slots"),
    "run": (run, "bicc, 1 round and 20 slots"),
    "compare": (compare, "bicc and lfu on 2 seeds, 1 round and 20 slots"),
    "save_model": (save_model, "100,000 weights"),
    "load_model": (load_model, "100,000 weights"),
    "solve": (solve, "1,000 groups of 4"),
    "estimated_split": (estimated_split, "8 replicas"),
    "Aggregation.combine": (combine, "7 × 100,000 weights"),
    "Contract.share_price": (share_price, "1,000 trades"),
    "envs.evaluate_agent": (evaluate_agent, "20 slots"),
}


def measure(case: Case) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        small = case(1, Path(scratch))
        return {
            "first call": best_seconds(small, 1),
            "warm": best_seconds(small, 3),
            "ten times the input": best_seconds(case(10, Path(scratch)), 2),
        }


def main() -> None:
    public = {name for name in edgefed.__all__ if inspect.isfunction(getattr(edgefed, name))}
    assert public <= CASES.keys(), f"Add a case for {public - CASES.keys()}"
    for name, (case, small_input) in CASES.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for what, seconds in pool.submit(measure, case).result().items():
                report(f"{name} ({small_input}): {what}", 1e3 * seconds, "ms")


if __name__ == "__main__":
    main()
