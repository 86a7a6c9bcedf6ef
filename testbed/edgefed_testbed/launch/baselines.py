"""What a run is measured against. All of it runs inline, on the run's own requests."""

from typing import Any

from edgefed.base.model import load_model
from edgefed.base.snapshot import load_snapshot, save_snapshot
from edgefed.gains import alone_costs
from edgefed.runs.folder import RunFolder
from edgefed.runs.inline import for_policy, initial_model, simulate
from edgefed.world import World

BASELINES = ("lru", "lfu", "greedy")
UNTRAINED = "untrained"


def load_baselines(world: World, run: RunFolder) -> dict[str, dict[str, Any]]:
    """The measures of each baseline, worked out on the first call and kept with the checkpoints."""
    if not run.baselines.exists():
        summaries = {}
        if world.scenario.training.rounds:
            summaries[UNTRAINED] = simulate(world, initial_model(world)).summary
        for name in BASELINES:
            if name != world.scenario.policy:
                summaries[name] = simulate(for_policy(world, name)).summary
        measures = {
            name: {key: value for key, value in summary.items() if isinstance(value, float)}
            for name, summary in summaries.items()
        }
        save_snapshot(run.baselines, measures)
    return load_snapshot(run.baselines)


def load_alone_costs(world: World, run: RunFolder) -> dict[int, float]:
    """Each node's cost with no neighbours, kept in the same way. It needs the trained model."""
    if not run.alone_costs.exists():
        save_snapshot(run.alone_costs, {"costs": alone_costs(world, load_model(run.model)[0])})
    return load_snapshot(run.alone_costs)["costs"]
