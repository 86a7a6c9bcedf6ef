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
from edgefed.scenario.limits import MAX_KINDS
from edgefed.scenario.schedule import schedule_round
from edgefed.workloads.interface import Workload
from edgefed.workloads.streams import split_by_node
from edgefed.world import DemandTraits, World
from edgefed.world.catalogue import draw_catalogue

LEAD_IN_SLOTS = 300  # pass before the first slot, so that it finds tasks of every age
ECHO_SPREAD_SLOTS = 2.0


class Pattern(IntEnum):
    ONE_OFF, BURST, TIMER, ECHO = range(4)


class IotOptions(Settings):
    families: int = Field(2000, ge=1, le=100_000)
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


class Generation(NamedTuple):
    """The tasks that are born in some slots, and all their requests."""

    family: np.ndarray  # [task]
    slot: np.ndarray  # [request], like the rest
    node: np.ndarray
    task: np.ndarray


class Iot(Workload):
    Options = IotOptions

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.families = draw_families(
            self.options, scenario.network.nodes, generator(scenario.seed, "families")
        )

    def build(self) -> World:
        scenario, training = self.scenario, self.scenario.training
        measured_from = schedule_round(scenario, training.rounds + 1).first_measured_slot
        training_slots = max(training.rounds * training.slots_per_round, 1)
        window = range(min(measured_from - training_slots, 0), measured_from)
        slots = range(window.start, scenario.evaluation.slots)
        if (
            self.options.new_tasks * scenario.network.nodes * (len(slots) + LEAD_IN_SLOTS)
            > MAX_KINDS
        ):
            raise InputError(
                f"{len(slots):,} slots of iot would hold over {MAX_KINDS:,} tasks. "
                "Lower training.rounds, evaluation.slots or workload.new_tasks."
            )
        generations = [self._generation(range(-LEAD_IN_SLOTS, slots.stop))]
        tasks = len(generations[0].family)
        for stop in range(-LEAD_IN_SLOTS, slots.start - LEAD_IN_SLOTS, -LEAD_IN_SLOTS):
            family, slot, node, task = self._generation(range(stop - LEAD_IN_SLOTS, stop))
            early = slot < 0  # longer training must not add requests to the evaluation
            generations.append(Generation(family, slot[early], node[early], task[early] + tasks))
            tasks += len(family)
        family, slot, node, task = map(np.concatenate, zip(*generations, strict=True))
        order = np.argsort(slot, kind="stable")
        order = order[(slot[order] >= slots.start) & (slot[order] < slots.stop)]
        demands = split_by_node(slot[order], node[order], task[order], scenario.network.nodes)
        uniforms = generator(scenario.seed, "sizes").random((tasks, 3)).T
        return World(
            scenario.resolved({"tasks.kinds": tasks, "evaluation.replicas": 1}),
            draw_catalogue(scenario.tasks, uniforms),
            self.positions_m,
            np.empty(0, np.int64),
            demands,
            family,
            self.options.families,
            DemandTraits(len(window) if training.replicas > 1 else None),
            window,
        )

    def _generation(self, born: range) -> Generation:
        rng = generator(self.scenario.seed, "tasks", -born.start)
        return draw_generation(self.families, self.options, born, rng)


def draw_families(options: IotOptions, nodes: int, rng: np.random.Generator) -> Families:
    count = options.families
    # Shuffled, so that a family's number says nothing about it.
    popularity = (rng.permutation(count) + 1.0) ** -options.family_skew
    interest = rng.dirichlet(np.full(nodes, options.alpha), count).T
    # With a tiny alpha and few families, a node's interests may all round to zero.
    preference = popularity * np.maximum(interest, 1e-200)
    life, period, volume, repeats = (
        np.exp(rng.uniform(*np.log(bounds), count))
        for bounds in (options.life_slots, options.period_slots, options.volume, options.repeats)
    )
    return Families(
        preference / preference.sum(axis=1, keepdims=True),
        rng.choice(len(Pattern), count, p=options.pattern_chances),
        life,
        period.round().astype(np.int64),
        volume,
        repeats.round().astype(np.int64),
    )


def draw_generation(
    families: Families, options: IotOptions, born: range, rng: np.random.Generator
) -> Generation:
    nodes, count = families.preference.shape
    births = rng.poisson(options.new_tasks, len(born) * nodes)
    age, home = np.divmod(np.repeat(np.arange(len(births)), births), nodes)
    first_slot, family = born.start + age, np.empty(len(home), np.int64)
    for node, preference in enumerate(families.preference):
        family[home == node] = rng.choice(count, (home == node).sum(), p=preference)

    later, wait_slots = _later_requests(families, family, rng)
    stays = rng.random(len(later)) < options.same_node_chance
    slot = np.concatenate([first_slot, first_slot[later] + wait_slots])
    node = np.concatenate(
        [home, np.where(stays, home[later], rng.integers(nodes, size=len(later)))]
    )
    task = np.concatenate([np.arange(len(family)), later])
    arrival = rng.permutation(len(task))  # the order within a slot
    return Generation(family, slot[arrival], node[arrival], task[arrival])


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
