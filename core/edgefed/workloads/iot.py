"""A synthetic workload in which results are born and die, and each application has a pattern."""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from edgefed.base.errors import InputError
from edgefed.base.seeds import generator
from edgefed.base.settings import Settings
from edgefed.scenario import Scenario
from edgefed.scenario.fields import Share, SpreadRange
from edgefed.scenario.limits import MAX_FAMILIES, MAX_KINDS, MAX_NODE_KINDS
from edgefed.workloads.interface import Requests, Workload

LEAD_IN_SLOTS = 300  # pass before the first slot, so that it finds tasks of every age
ECHO_SPREAD_SLOTS = 2.0


class Pattern(IntEnum):
    ONE_OFF, BURST, TIMER, ECHO = range(4)


class IotOptions(Settings):
    families: int = Field(2000, ge=1, le=MAX_FAMILIES)
    family_skew: float = Field(0.5, ge=0, le=10)
    alpha: float = Field(1.0, ge=1e-3, le=1e6)  # of the Dirichlet; lower makes nodes less alike
    new_tasks: float = Field(3.0, gt=0, le=1e5)  # for each node and slot
    same_node_chance: Share = 0.7
    burst_chance: Share = 0.2
    timer_chance: Share = 0.2
    echo_chance: Share = 0.2
    life_slots: SpreadRange = (2.0, 40.0)
    period_slots: SpreadRange = (2.0, 40.0)
    volume: SpreadRange = (1.0, 16.0)
    repeats: SpreadRange = (1.0, 16.0)

    @property
    def pattern_chances(self) -> list[float]:
        recurring = [self.burst_chance, self.timer_chance, self.echo_chance]
        return [max(1 - sum(recurring), 0), *recurring]

    @model_validator(mode="after")
    def _chances_fit(self) -> Self:
        if sum(self.pattern_chances) > 1 + 1e-9:
            raise ValueError("burst_chance, timer_chance and echo_chance sum to over 1. Lower one.")
        return self


class Families(NamedTuple):
    preference: np.ndarray  # [node, family]
    pattern: np.ndarray  # [family], like the rest
    life_slots: np.ndarray
    period_slots: np.ndarray
    volume: np.ndarray
    repeats: np.ndarray


class Iot(Workload):
    Options = IotOptions

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        nodes, self.family_count = scenario.network.nodes, self.options.families
        if nodes * self.options.families > MAX_NODE_KINDS:
            raise InputError(f"Keep network.nodes × workload.families within {MAX_NODE_KINDS:,}.")
        self.families = draw_families(self.options, nodes, generator(scenario.seed, "families"))

    def requests(self, slots: range, rng: np.random.Generator) -> Requests:
        scenario, options = self.scenario, self.options
        first_birth, end = slots.start - LEAD_IN_SLOTS, scenario.evaluation.slots
        if options.new_tasks * scenario.network.nodes * (end - first_birth) > MAX_KINDS:
            raise InputError(
                f"{end - slots.start:,} slots of iot would hold over {MAX_KINDS:,} tasks. "
                "Lower training.rounds, evaluation.slots or workload.new_tasks."
            )
        # Each span of births has its own generator, so both calls agree on the tasks that they
        # share, and longer training only adds spans at the start.
        stops = range(-LEAD_IN_SLOTS, first_birth, -LEAD_IN_SLOTS)
        spans = [range(-LEAD_IN_SLOTS, end), *(range(at - LEAD_IN_SLOTS, at) for at in stops)]
        parts = []
        for index, born in enumerate(spans):
            span_rng = generator(scenario.seed, "tasks", -born.start)
            slot, node, task, family = draw_tasks(self.families, options, born, span_rng)
            wanted = (slot >= slots.start) & (slot < slots.stop)
            parts.append(np.stack([slot, node, task + (index << 32), family])[:, wanted])
        slot, node, task, family = np.concatenate(parts, axis=1)
        # An application at a node is one user, so its patterns move together.
        return Requests(slot, node, task, user=family, family=family)


def draw_families(options: IotOptions, nodes: int, rng: np.random.Generator) -> Families:
    count = options.families
    # Shuffled, so that a family's number says nothing about it.
    popularity = (rng.permutation(count) + 1.0) ** -options.family_skew
    interest = rng.dirichlet(np.full(nodes, options.alpha), count).T
    # With a tiny alpha and few families, a node's interests may all round to zero.
    preference = popularity * np.maximum(interest, 1e-200)
    life, period, volume, repeats = (
        np.exp(rng.uniform(np.log(low), np.log(high), count))
        for low, high in (options.life_slots, options.period_slots, options.volume, options.repeats)
    )
    return Families(
        preference / preference.sum(axis=1, keepdims=True),
        rng.choice(len(Pattern), count, p=options.pattern_chances),
        life,
        period.round().astype(np.int64),
        volume,
        repeats.round().astype(np.int64),
    )


def draw_tasks(
    families: Families, options: IotOptions, born: range, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The slot, node, task and family of every request for the tasks born in these slots."""
    nodes, count = families.preference.shape
    births = rng.poisson(options.new_tasks, len(born) * nodes)
    age, home = np.divmod(np.repeat(np.arange(len(births)), births), nodes)
    first_slot, family = born.start + age, np.empty(len(home), np.int64)
    for node, preference in enumerate(families.preference):
        family[home == node] = rng.choice(count, (home == node).sum(), p=preference)

    later, wait_slots = _later_requests(families, family, rng)
    stays = rng.random(len(later)) < options.same_node_chance
    slot = np.concatenate([first_slot, first_slot[later] + wait_slots])
    asked_at = np.concatenate(
        [home, np.where(stays, home[later], rng.integers(nodes, size=len(later)))]
    )
    task = np.concatenate([np.arange(len(family)), later])
    arrival = rng.permutation(len(task))  # the order within a slot
    return slot[arrival], asked_at[arrival], task[arrival], family[task[arrival]]


def _later_requests(
    families: Families, family: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each later request's task, and the slots since that task's first request."""
    pattern = families.pattern[family]
    counts = np.select(
        [pattern == Pattern.ONE_OFF, pattern == Pattern.TIMER],
        [0, families.repeats[family]],
        rng.poisson(families.volume[family]),
    )
    task = np.repeat(np.arange(len(family)), counts)
    tick = np.arange(len(task)) - np.repeat(counts.cumsum() - counts, counts) + 1
    life, period = families.life_slots[family[task]], families.period_slots[family[task]]
    exponential = rng.exponential(size=len(task))
    wait_slots = np.select(
        [pattern[task] == Pattern.BURST, pattern[task] == Pattern.TIMER],
        [1 + np.floor(exponential * life), tick * period],
        period + np.floor(exponential * ECHO_SPREAD_SLOTS),
    )
    return task, wait_slots.astype(np.int64)
