"""Whether trading pays, against standing alone, and whether cheating does, against honesty."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from edgefed.base.storage import Arrays
from edgefed.node.behaviours import Behaviour, load_behaviour
from edgefed.runs.inline import for_policy, simulate
from edgefed.scenario.per_node import runs_everywhere
from edgefed.world import World

STRONGEST_RULE = "formula"  # the best, or close to it, on every preset and log in docs/agents.md


def alone_costs(world: World, model: Arrays) -> dict[int, float]:
    """Each node's cost per slot on the same requests, with no neighbours.

    A model trained among neighbours may do badly without them, which would flatter trading. So
    each node gets the cheaper of the run's own policy and the strongest rule.
    """
    alone = replace(world, scenario=world.scenario.changed({"network.neighbours": 0}))
    costs = {row["node"]: row["cost"] for row in simulate(alone, model).summary["nodes"]}
    if not runs_everywhere(world.scenario, STRONGEST_RULE):
        for row in simulate(for_policy(alone, STRONGEST_RULE)).summary["nodes"]:
            if row["node"] in costs:  # a node that leaves the run is not evaluated
                costs[row["node"]] = min(costs[row["node"]], row["cost"])
    return costs


def honest_profits(world: World, model: Arrays) -> dict[int, float]:
    """Each node's income less its cost per slot, in the same run with no behaviours.

    It is empty if there are none. The run is trained again only if one of them alters updates.
    """
    scenario = world.scenario
    kinds = [load_behaviour(name) for own in scenario.nodes.values() for name in own.behaviour]
    if not kinds:
        return {}
    keys = [f"nodes.{node}.behaviour" for node in scenario.nodes]
    honest = scenario.changed({key: [] for key in keys} | {f"{key}_options": {} for key in keys})
    trains_again = any(kind.report is not Behaviour.report for kind in kinds)
    summary = simulate(replace(world, scenario=honest), None if trains_again else model).summary
    return {row["node"]: row["profit"] for row in summary["nodes"]}


def deviation_gains(summary: Mapping[str, Any], honest: Mapping[int, float]) -> dict[int, float]:
    """What each node gained per slot, or lost, by the behaviours of the run."""
    rows = summary["nodes"] if honest else []
    return {row["node"]: row["profit"] - honest[row["node"]] for row in rows}


def gains_from(summary: Mapping[str, Any], alone: Mapping[int, float]) -> list[dict[str, Any]]:
    """Credits per slot of the evaluation, row for row with the summary's nodes."""
    return [
        {
            "node": row["node"],
            "cost": row["cost"],
            "income": row["income"],
            "alone_cost": alone[row["node"]],
            "net_gain": alone[row["node"]] - row["cost"] + row["income"],
        }
        for row in summary["nodes"]
    ]


def net_gains(world: World, summary: Mapping[str, Any], model: Arrays) -> list[dict[str, Any]]:
    rows = gains_from(summary, alone_costs(world, model))
    for row, gain in zip(
        rows, deviation_gains(summary, honest_profits(world, model)).values(), strict=False
    ):
        row["deviation_gain"] = gain
    return rows
