"""Which runs the study needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgefed.scenario import load_scenario
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.experiments.runs import simulation_job
from edgefed_testbed.experiments.study import Study

FIRST_SEED = 3000  # no default was tuned on these
ATTACKERS = 2, 4
ODD_NODE = 6  # the one that is slow, joins late or cheats
_FLOWER, _OWN = "flwr.serverapp.strategy:", "edgefed_testbed.experiments.federation.attacks:"

# Each rule's class and options.
RULES: dict[str, tuple[str, dict[str, Any]]] = {
    "verified": ("verified", {}),
    "FedAvg": (f"{_FLOWER}FedAvg", {}),
    "FedProx": (f"{_FLOWER}FedProx", {"proximal_mu": 0.01}),
    "FedAdam": (f"{_FLOWER}FedAdam", {"eta": 0.02}),
    "FedMedian": (f"{_FLOWER}FedMedian", {}),
    "MultiKrum": (f"{_FLOWER}MultiKrum", {"num_malicious_nodes": 2, "num_nodes_to_select": 5}),
    "alone": ("none", {}),
}
DEFENCES = ("verified", "FedAvg", "FedMedian", "MultiKrum")
LEFT_OUT, STEALTHY = "left out", "stealthy"
ATTACKS = {
    "reversed": ["flip", "boast"],
    "scaled": ["scale", "boast"],
    "noisy": ["noise", "boast"],
    STEALTHY: [f"{_OWN}Stealthy", "boast"],
}
PLAIN_ATTACKS = [name for name in ATTACKS if name != STEALTHY]
ALPHAS = 0.1, 1.0
PARTICIPANTS = 2, 4, 7
SLOWNESS = 1, 3, 10
NOISE_MULTIPLIERS = 0.0, 0.01, 0.1
CLIPPING_NORM = 1.5  # about the length of an honest update while the model learns fastest
WIDTHS = (16, 16, 32, 32, 48, 48, 48)

CONTRACTS = ("paper", "flat")
# A node's behaviour in the market, and its options.
CHEATS: dict[str, tuple[str, dict[str, Any]]] = {
    "does not pay": ("no-pay", {}),
    "sells what it dropped": ("false-cache", {}),
    "overstates its interest": ("false-interest", {"interest": 3}),
    "hides its interest": ("false-interest", {"interest": -(10**6)}),
}


class Setting(NamedTuple):
    """What differs from the preset's own run."""

    preset: str = "iot"
    rule: str = "verified"
    alpha: float = 1.0
    participants: int = 7
    slowness: int = 1  # of the odd node
    drops_late: bool = False
    noise_multiplier: float | None = None
    attack: str | None = None
    late_joiner: str | None = None  # "global model" or "own model"
    mixed_widths: bool = False
    cheat: str | None = None  # by the odd node, or "honest"; every node then runs `formula`
    contract: str = "paper"

    def changes(self, rounds: int) -> dict[str, Any]:
        name, options = RULES[self.rule]
        odd = f"nodes.{ODD_NODE}"
        if self.noise_multiplier is not None:
            name = f"{_FLOWER}DifferentialPrivacyServerSideFixedClipping"
            options = {"noise_multiplier": self.noise_multiplier, "clipping_norm": CLIPPING_NORM}
            options["num_sampled_clients"] = 7
        changes: dict[str, Any] = {"training.aggregation": name, "aggregation": dict(options)}
        if self.alpha != 1:
            changes["workload.alpha"] = self.alpha
        if self.participants != 7:
            changes["training.participants"] = self.participants
        if self.slowness != 1:
            changes[f"{odd}.slowness"] = self.slowness
        if self.drops_late:
            changes["training.max_staleness"] = 0
        for node in ATTACKERS if self.attack else ():
            changes[f"nodes.{node}.behaviour"] = ATTACKS.get(str(self.attack), f"{_OWN}Withholds")
        if self.late_joiner:
            changes[f"{odd}.joins_round"] = rounds - rounds // 10
            changes[f"{odd}.personal"] = ["*"] if self.late_joiner == "own model" else []
        for node, width in enumerate(WIDTHS if self.mixed_widths else ()):
            changes[f"nodes.{node}.agent.hidden_units"] = width
        if self.cheat:
            changes |= {"policy": "formula", "market.contract": self.contract}
        if self.cheat in CHEATS:
            changes[f"{odd}.behaviour"], changes[f"{odd}.behaviour_options"] = CHEATS[self.cheat]
        return changes


def settings() -> Iterator[Setting]:
    yield from (Setting(rule=rule, alpha=alpha) for rule in RULES for alpha in ALPHAS)
    yield from (Setting("unequal", rule) for rule in ("verified", "FedAvg"))
    yield from (Setting(participants=count) for count in PARTICIPANTS)
    yield from (Setting(slowness=slowness) for slowness in SLOWNESS)
    yield Setting(slowness=SLOWNESS[-1], drops_late=True)
    yield from (Setting(noise_multiplier=each) for each in NOISE_MULTIPLIERS)
    yield from (Setting(rule=rule, attack=attack) for rule in DEFENCES for attack in ATTACKS)
    yield Setting(attack=LEFT_OUT)
    yield from (Setting("crowded", attack=attack) for attack in (LEFT_OUT, *PLAIN_ATTACKS))
    yield from (Setting(late_joiner=start) for start in ("global model", "own model"))
    yield from (Setting(rule=rule, mixed_widths=True) for rule in ("verified", "alone"))
    for contract in CONTRACTS:
        yield from (Setting("paper", cheat=each, contract=contract) for each in ("honest", *CHEATS))


@dataclass(frozen=True)
class Plan:
    seeds: int
    changes: dict[str, Any] = field(default_factory=dict)  # for every run


FULL = Plan(3)
QUICK = Plan(2, {"training.rounds": 10, "training.slots_per_round": 6, "evaluation.slots": 150})


class Results:
    """Runs the plan. Every answer has one entry for each seed."""

    def __init__(self, study: Study, plan: Plan) -> None:
        self.seeds = range(FIRST_SEED, FIRST_SEED + plan.seeds)
        planned, jobs = list(dict.fromkeys(settings())), []
        for seed in self.seeds:
            for setting in planned:
                preset = load_scenario(setting.preset).changed(plan.changes | {"seed": seed})
                jobs.append(simulation_job(preset.changed(setting.changes(preset.training.rounds))))
        # The only classes named by path are this package's, so their results can be reused.
        runs = study.run(jobs, resume=True)
        self._runs = {setting: runs[i :: len(planned)] for i, setting in enumerate(planned)}

    def cost(self, setting: Setting) -> np.ndarray:
        return np.array([run["measures"]["cost"] for run in self._runs[setting]])

    def dropped_updates(self, setting: Setting) -> np.ndarray:
        return np.array([run["losses"]["dropped_updates"] for run in self._runs[setting]])

    def of_odd_node(self, setting: Setting, name: str) -> np.ndarray:
        return np.array([run["nodes"][ODD_NODE][name] for run in self._runs[setting]])

    def rows(self) -> list[Row]:
        return [
            setting._asdict() | {"seed": seed} | run["measures"] | run["losses"]
            for setting, runs in self._runs.items()
            for seed, run in zip(self.seeds, runs, strict=True)
        ]
