"""The tables of results in docs/agents.md.

    python scripts/agent_results.py [TABLE ...] [--seeds COUNT] [--logs NAME=FILE ...]

Each run's cost is kept in a file, so an interrupted script carries on. Delete that file after
changing a policy. No tuning used these seeds.
"""

import argparse
import csv
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import stats

from edgefed import Scenario, load_scenario, simulate
from edgefed.policies import RULES
from edgefed.policies.formula import Formula
from edgefed.runs.inline import InlineRun, initial_model
from edgefed.workloads.building import build_world

PRESETS = ["paper", "crowded", "scarce", "drift", "unequal"]
NOISE_FAMILIES = 500
PAPERS_TRIAL = (
    "bicc-paper training.rounds=300 agent.actor_learning_rate=5e-4 agent.final_rate_share=0.03 "
    "training.aggregation=none"
)


class FormulaInTraining(Formula):
    """`formula`, made to play the training rounds."""

    learns = True

    def weights(self) -> dict[str, np.ndarray]:
        return {"unused": np.zeros(1, np.float32)}


def evaluation_cost(scenario: Scenario) -> float:
    return simulate(scenario).summary["cost"]


def first_round_cost(scenario: Scenario) -> float:
    world = build_world(scenario)
    rows = next(InlineRun(world, initial_model(world)).rounds()).rows
    return float(np.mean([row["cost"] for row in rows]))


class Tables:
    """A place is a preset or `LOG PERCENT`, and a variant is a policy followed by settings."""

    def __init__(self, logs: dict[str, Path], folder: Path, seeds: int) -> None:
        self._seeds = seeds
        self._logs, self._folder, self._kept = dict(logs), folder, folder / "costs.json"
        self._log_places = [f"{name} {percent}" for name in logs for percent in (1, 5)]
        folder.mkdir(parents=True, exist_ok=True)
        self._costs = json.loads(self._kept.read_text()) if self._kept.exists() else {}

    def iot(self) -> Iterator[Sequence[str]]:
        best = self._best_rule("iot")
        yield "Policy", "Cost", f"Over `{best}`"
        alone = "bicc training.aggregation=none"
        for variant in ["clairvoyant", "bicc", alone, *RULES]:
            costs = self.costs("iot", variant)
            yield variant, f"{costs.mean():.3f}", self._ratio("iot", variant, best)
        yield "bicc over bicc alone", "", self._ratio("iot", "bicc", alone)

    def ablations(self) -> Iterator[Sequence[str]]:
        yield "On iot", "Over bicc"
        for setting in [
            "agent.family_rows=0",
            "training.rounds=0",
            "agent.actor_learning_rate=0",
            "agent.critic_learning_rate=0",
        ]:
            yield setting, self._ratio("iot", f"bicc {setting}", "bicc")

    def presets(self) -> Iterator[Sequence[str]]:
        yield from self._beside_rules(PRESETS)
        yield "planner", *(f"{self.costs(p, 'planner').mean():.4g}" for p in PRESETS[:3])
        yield "bicc over planner", *(self._ratio(p, "bicc", "planner") for p in PRESETS[:3])

    def logs(self) -> Iterator[Sequence[str]]:
        yield from self._beside_rules(self._log_places)
        row = (self.costs(place, "clairvoyant") for place in self._log_places)
        yield "clairvoyant", *(f"{costs.mean():.4g}" for costs in row)

    def noise(self) -> Iterator[Sequence[str]]:
        yield "Log", "Random families over none"
        for place in self._log_places:
            name, percent = place.split()
            self._logs[f"{name}+noise"] = self._with_random_families(name)
            with self._logs[name].open() as log:
                blind = " agent.family_rows=0" * ("family" in log.readline())
            noisy = self.costs(f"{name}+noise {percent}", "bicc")
            yield place, interval(noisy / self.costs(place, f"bicc{blind}"))

    def first_round(self) -> Iterator[Sequence[str]]:
        yield "Place", "bicc over formula"
        for place in ["iot", *PRESETS, *self._log_places]:
            ours, formula = (
                self.costs(place, policy, first_round_cost)
                for policy in ("bicc", "agent_results:FormulaInTraining")
            )
            yield place, interval(ours / formula)

    def learners(self) -> Iterator[Sequence[str]]:
        places = ["paper", "scarce", "iot"]
        yield "Over bicc", *places
        for policy in ["fade", "central-a2c"]:
            yield policy, *(self._ratio(place, policy, "bicc") for place in places)
        for policy in ["bicc-paper", "efmfdqn"]:
            yield policy, self._ratio("paper", policy, "bicc")

    def trial(self) -> Iterator[Sequence[str]]:
        yield "On paper", "Over lru"
        for variant in ["bicc-paper", PAPERS_TRIAL]:
            yield variant, self._ratio("paper", variant, "lru")

    def costs(
        self,
        place: str,
        variant: str,
        measure: Callable[[Scenario], float] = evaluation_cost,
    ) -> np.ndarray:
        (source, *percent), (policy, *settings) = place.split(), variant.split()
        if percent:
            settings += [f"trace.path={self._logs[source]}"]
            source, settings = "paper", [*settings, f"network.cache_share={int(percent[0]) / 100}"]
        found = self._costs.setdefault(f"{measure.__name__}, {place}, {variant}", [])
        for seed in range(len(found), self._seeds):
            found.append(
                measure(load_scenario(source, [f"seed={seed}", f"policy={policy}", *settings]))
            )
            self._kept.write_text(json.dumps(self._costs))
        return np.array(found[: self._seeds])

    def _beside_rules(self, places: list[str]) -> Iterator[Sequence[str]]:
        yield "Cost", *places
        for variant in [*RULES, "bicc"]:
            yield variant, *(f"{self.costs(place, variant).mean():.4g}" for place in places)
        ratios = (self._ratio(place, "bicc", self._best_rule(place)) for place in places)
        yield "bicc over the best rule", *ratios

    def _best_rule(self, place: str) -> str:
        return min(RULES, key=lambda rule: self.costs(place, rule).mean())

    def _ratio(self, place: str, variant: str, other: str) -> str:
        return interval(self.costs(place, variant) / self.costs(place, other))

    def _with_random_families(self, name: str) -> Path:
        rng, families, path = np.random.default_rng(0), {}, self._folder / f"{name}-noise.csv"
        with self._logs[name].open() as log:
            rows = list(csv.DictReader(log))
        for row in rows:
            row["family"] = families.setdefault(row["object"], rng.integers(NOISE_FAMILIES))
        with path.open("w", newline="") as noisy:
            writer = csv.DictWriter(noisy, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return path


def interval(ratios: np.ndarray) -> str:
    """The mean of paired ratios, and half its 95% interval."""
    half = stats.t.ppf(0.975, len(ratios) - 1) * stats.sem(ratios)
    return f"{ratios.mean():.3f} ± {half:.3f}"


def main() -> None:
    names = ["iot", "presets", "logs", "noise", "first_round", "ablations", "learners", "trial"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=names, metavar="TABLE", help=", ".join(names))
    parser.add_argument("--logs", nargs="+", default=[], metavar="NAME=FILE")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/agent-results"))
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(names):
        parser.error(f"there is no table {min(unknown)}. Choose from {', '.join(names)}.")
    logs = {name: Path(path) for name, _, path in (each.partition("=") for each in arguments.logs)}
    tables = Tables(logs, arguments.out, arguments.seeds)
    for name in arguments.tables:
        print(f"\n{name}")
        for row in getattr(tables, name)():
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
