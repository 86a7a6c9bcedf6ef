"""Whether trading pays: each node's cost and income against what it would cost to stand alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from edgefed.base.storage import Arrays
from edgefed.runs.inline import for_policy, simulate
from edgefed.world import World


def alone_costs(world: World, model: Arrays) -> dict[int, float]:
    """Each node's cost per slot on the same requests, with no neighbours.

    A model trained among neighbours may do badly without them, which would flatter trading. So
    each node gets the cheaper of the run's own policy and `greedy`.
    """
    alone = replace(world, scenario=world.scenario.changed({"network.neighbours": 0}))
    outcomes = [simulate(alone, model)]
    if world.scenario.policy != "greedy":
        outcomes.append(simulate(for_policy(alone, "greedy")))
    return {
        node: min(outcome.summary["nodes"][node]["cost"] for outcome in outcomes)
        for node in range(world.nodes)
    }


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
    return gains_from(summary, alone_costs(world, model))
