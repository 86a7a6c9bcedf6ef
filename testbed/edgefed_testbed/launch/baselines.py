"""What a run is measured against. All of it runs inline, on the run's own requests."""

import fcntl
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from edgefed.base.model import load_model
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.gains import alone_costs, honest_profits
from edgefed.policies import RULES, load_policy
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import for_policy, initial_model, simulate
from edgefed.scenario.per_node import runs_everywhere
from edgefed.scenario.schedule import schedule_round, scheduled_nodes
from edgefed.world import World
from edgefed_testbed.headline import CLAIRVOYANT, UNFEDERATED, UNTRAINED
from edgefed_testbed.launch import BaselineSet
from edgefed_testbed.user_code import run_guarded

USUAL_RULES = ("lru", "lfu", "greedy", "formula")


def load_baselines(
    world: World,
    run: RunFolder,
    chosen: BaselineSet,
    absent: Sequence[int] = (),
    *,
    backwards: bool = False,
) -> dict[str, dict[str, Any]]:
    """Each baseline's measures, without the `absent` nodes. They are kept with the checkpoints.

    Two processes share the work if one of them goes through it `backwards`.
    """
    absent = absent_from_evaluation(world, absent)
    names = list(dict.fromkeys([*_kept(run), *_names(world, chosen)]))
    for name in reversed(names) if backwards else names:
        if _is_missing(run, name, absent):
            measures = run_guarded(world.scenario, partial(measure_baseline, world, name, absent))
            keep_baselines(run, {name: measures})
    return _kept(run)


def missing_rules(world: World, run: RunFolder) -> list[str]:
    """The usual rules that the run still lacks. Measuring them needs no torch."""
    absent = absent_from_evaluation(world)
    rules = [name for name in _names(world, BaselineSet.USUAL) if name in USUAL_RULES]
    return [name for name in rules if _is_missing(run, name, absent)]


def _is_missing(run: RunFolder, name: str, absent: list[int]) -> bool:
    kept = _kept(run)
    return name not in kept or kept[name].get("absent_nodes", []) != absent


def absent_from_evaluation(world: World, lost: Sequence[int] = ()) -> list[int]:
    scenario = world.scenario
    staying = scheduled_nodes(scenario, schedule_round(scenario, scenario.training.rounds + 1))
    return [node for node in range(world.nodes) if node in lost or node not in staying]


def keep_baselines(run: RunFolder, measured: Mapping[str, dict[str, Any]]) -> None:
    with run.world.open("rb") as lock:  # any file of the run that is never replaced
        fcntl.flock(lock, fcntl.LOCK_EX)
        save_snapshot(run.baselines, {**_kept(run), **measured})


def _kept(run: RunFolder) -> dict[str, dict[str, Any]]:
    return load_snapshot(run.baselines) if run.baselines.exists() else {}


def load_alone_costs(world: World, run: RunFolder) -> dict[int, float]:
    """Each node's cost with no neighbours, kept in the same way."""
    if not run.alone_costs.exists():
        job = partial(alone_costs, world, load_model(run.model)[0])
        save_snapshot(run.alone_costs, {"costs": run_guarded(world.scenario, job)})
    return load_snapshot(run.alone_costs)["costs"]


def load_honest_profits(world: World, run: RunFolder) -> dict[int, float]:
    """Each node's profit had no node a behaviour, kept in the same way. Empty if none has one."""
    if not any(own.behaviour for own in world.scenario.nodes.values()):
        return {}
    if not run.honest_profits.exists():
        job = partial(honest_profits, world, load_model(run.model)[0])
        save_snapshot(run.honest_profits, {"profits": run_guarded(world.scenario, job)})
    return load_snapshot(run.honest_profits)["profits"]


def _names(world: World, chosen: BaselineSet) -> list[str]:
    scenario = world.scenario
    names = [UNTRAINED, *USUAL_RULES] if scenario.training.rounds else [*USUAL_RULES]
    if chosen == BaselineSet.ALL:
        names += [*RULES, CLAIRVOYANT]
        federated = scenario.training.aggregation != "none" and world.nodes > 1
        if scenario.training.rounds and federated and not load_policy(scenario.policy).centralised:
            names.append(UNFEDERATED)
    return [name for name in names if not runs_everywhere(scenario, name)]


def measure_baseline(world: World, name: str, absent: Sequence[int]) -> dict[str, Any]:
    model = None
    if name == UNTRAINED:
        model = initial_model(world)
    elif name == UNFEDERATED:
        apart = world.scenario.changed({"training.aggregation": "none", "aggregation": {}})
        world = replace(world, scenario=apart)
    else:
        world = _under_rule(world, name)
    summary = simulate(world, model, absent=absent).summary
    return {k: v for k, v in summary.items() if isinstance(v, float) or k == "absent_nodes"}


def _under_rule(world: World, rule: str) -> World:
    """Nodes that cheat go on doing so, or the policy would be blamed for what they cost."""
    behaviours = {
        node: own.model_dump(include={"behaviour", "behaviour_options"})
        for node, own in world.scenario.nodes.items()
        if own.behaviour
    }
    plain = for_policy(world, rule)
    return replace(plain, scenario=plain.scenario.resolved({"nodes": behaviours}))
