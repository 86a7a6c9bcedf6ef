"""Which runs the figures need. Each changes the `paper` scenario in one or two settings."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from edgefed.scenario import load_scenario
from edgefed_testbed.experiments.intervals import Row
from edgefed_testbed.experiments.runs import simulation_job
from edgefed_testbed.experiments.study import Study

OURS, PAPERS = "bicc", "bicc-paper"
AGENTS = (OURS, PAPERS)
STARTING_RULE = "formula"  # `bicc` untrained, which shows what needs no learning
CACHE_RULES = ("lru", "lru2", "lfu")
RIVALS = ("central-a2c", "fade", "efmfdqn")

ACTOR_RATES = (1e-5, 1e-4, 1e-3)
CRITIC_RATES = (0.001, 0.01, 0.05)
RULES = ("contribution", "fedavg", "none")
PARTICIPANTS = (3, 5, 7)
BAD_NODE = 0
FIRST_SEED = 2000  # no default was tuned on these

_KEYS = {
    "policy": "policy",
    "actor_rate": "agent.actor_learning_rate",
    "critic_rate": "agent.critic_learning_rate",
    "bad_node": "agent.bad_node",
    "rule": "training.aggregation",
    "participants": "training.participants",
    "cache_mbit": "network.cache_bits",
    "kinds": "tasks.kinds",
    "nodes": "network.nodes",
}


class Setting(NamedTuple):
    """A policy and what differs from the `paper` scenario. None is that scenario's own value."""

    policy: str
    actor_rate: float | None = None
    critic_rate: float | None = None
    bad_node: int | None = None
    rule: str | None = None
    participants: int | None = None
    cache_mbit: int | None = None
    kinds: int | None = None
    nodes: int | None = None

    def changes(self) -> dict[str, Any]:
        values = self._asdict()
        if self.cache_mbit:
            values["cache_mbit"] *= 1e6
        # Everyone taking part is the default, and so a run that other figures share.
        if self.participants == PARTICIPANTS[-1]:
            values["participants"] = None
        # The paper's own rule, whatever the default is. One central learner has nothing to weigh.
        if self.rule is None and self.policy in (*AGENTS, "fade", "efmfdqn"):
            values["rule"] = RULES[0]
        return {_KEYS[name]: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Plan:
    seeds: int
    cache_mbit: tuple[int, ...]
    kinds: tuple[int, ...]
    nodes: tuple[int, ...]
    changes: dict[str, Any] = field(default_factory=dict)  # for every run

    def settings(self) -> Iterator[Setting]:
        yield from (Setting(PAPERS, actor_rate=rate) for rate in ACTOR_RATES)
        yield from (Setting(PAPERS, critic_rate=rate) for rate in CRITIC_RATES)
        for agent in AGENTS:
            for bad_node in (None, BAD_NODE):
                yield from (Setting(agent, rule=rule, bad_node=bad_node) for rule in RULES)
            yield from (Setting(agent, participants=count) for count in PARTICIPANTS)
        for policy in (*AGENTS, *CACHE_RULES, STARTING_RULE):
            yield from (Setting(policy, cache_mbit=size) for size in self.cache_mbit)
        for policy in (*AGENTS, *RIVALS, STARTING_RULE):
            yield from (Setting(policy, kinds=count) for count in self.kinds)
        for policy in (*AGENTS, *RIVALS, STARTING_RULE, "all-local"):
            yield from (Setting(policy, nodes=count) for count in self.nodes)


FULL = Plan(5, (1, 2, 3, 4, 6), (20, 50, 80, 110), (3, 5, 7, 9))
QUICK = Plan(2, (1, 3, 6), (20, 50, 80), (3, 7, 9), {"training.rounds": 8, "evaluation.slots": 100})


class Results:
    """Runs the plan. Every answer has one entry for each seed."""

    def __init__(self, study: Study, plan: Plan) -> None:
        self.plan, self.seeds = plan, range(FIRST_SEED, FIRST_SEED + plan.seeds)
        settings, paper = list(plan.settings()), load_scenario("paper").changed(plan.changes)
        runs = study.run(
            [
                simulation_job(paper.changed(setting.changes() | {"seed": seed}))
                for seed in self.seeds
                for setting in settings
            ]
        )
        self._runs = {setting: runs[i :: len(settings)] for i, setting in enumerate(settings)}

    def measure(self, setting: Setting, name: str) -> np.ndarray:
        """A measure of the evaluation, or the paper's `hit_rate` (Eq. 30) or `utility` (Eq. 32)."""
        if name == "hit_rate":
            return 1 - self.measure(setting, "miss_rate")
        if name == "utility":
            local = self.measure(setting._replace(policy="all-local"), "cost")
            return 1 - self.measure(setting, "cost") / local
        return np.array([run["measures"][name] for run in self._runs[setting]])

    def curve(self, setting: Setting, name: str) -> np.ndarray:
        """[seed, round]. A round that ends before the first gradient step has a loss of NaN."""
        runs = self._runs[setting]
        return np.array([[row.get(name, np.nan) for row in run["curve"]] for run in runs])

    def weight(self, setting: Setting, node: int) -> np.ndarray:
        """The node's mean share of the model."""
        return np.array([run["nodes"][node]["weight"] for run in self._runs[setting]])

    def rows(self) -> list[Row]:
        return [
            setting._asdict() | {"seed": seed} | run["measures"]
            for setting, runs in self._runs.items()
            for seed, run in zip(self.seeds, runs, strict=True)
        ]
