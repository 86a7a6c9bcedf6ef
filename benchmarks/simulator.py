"""The compiled simulator beside the plain rules that the tests check it against."""

import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from edgefed.market.clearing import open_market
from edgefed.market.fills import FillWriter
from edgefed.market.slotfile import SlotParams
from edgefed.node.subarea import Subarea
from edgefed.policies.classic import LeastFrequentlyUsed
from edgefed.scenario import load_scenario
from edgefed.workloads.building import build_world
from edgefed.world import World
from harness import best_seconds, report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plain_rules import next_cache, play_market, play_slot

PLAIN_REPLICAS = 16


class Compiled:
    """A network under `lfu`, whose own time is left out: its choices are made beforehand."""

    def __init__(self, world: World, replicas: int) -> None:
        self.subareas = [Subarea(world, n, "train", replicas) for n in range(world.nodes)]
        self.market, self.writer = open_market(world, replicas), FillWriter(world.catalogue.kinds)
        policies = [LeastFrequentlyUsed(subarea.site) for subarea in self.subareas]
        for self.slot in range(30):
            self.saved = [subarea.state() for subarea in self.subareas]
            self.actions = [
                p.act(s.look(self.slot)) for p, s in zip(policies, self.subareas, strict=True)
            ]
            self.step()

    def step(self) -> None:
        """Play the latest slot again."""
        steps = []
        for subarea, state, action in zip(self.subareas, self.saved, self.actions, strict=True):
            subarea.load_state(state)
            steps.append((subarea, subarea.look(self.slot), action))
        self.orders = [subarea.order(view, action) for subarea, view, action in steps]
        fills = self.writer.fills(self.clear())
        for (subarea, view, action), fill in zip(steps, fills, strict=True):
            subarea.settle(view, action, fill)

    def clear(self):
        return self.market.clear(self.slot, self.orders)


def written_out(world: World, compiled: Compiled, replica: int) -> dict:
    nodes = []
    for node, order in enumerate(compiled.orders):
        rows = order[order["replica"] == replica]
        requests = np.bincount(rows["task"], rows["requests"], world.catalogue.kinds)
        nodes.append(
            {
                "cpu_hz": world.cpu_hz[node].item(),
                "requests": requests.astype(int).tolist(),
                "cached": set(rows["task"][rows["cached"]].tolist()),
                "offload": set(rows["task"][rows["offload"]].tolist()),
            }
        )
    apart_m = np.linalg.norm(world.positions_m[:, None] - world.positions_m, axis=2)
    sizes = zip(*(column.tolist() for column in world.catalogue), strict=True)
    return {
        "slot": compiled.slot,
        "params": SlotParams().model_dump(),
        "tasks": [dict(zip(world.catalogue._fields, each, strict=True)) for each in sizes],
        "nodes": nodes,
        "distance_m": np.maximum(apart_m, 50).tolist(),
    }


def plain_step(world: World, slot: dict, cumulative: list, result_bits: list) -> None:
    kinds = range(world.catalogue.kinds)
    for node, weights in zip(slot["nodes"], cumulative, strict=True):
        asked = Counter(random.choices(kinds, cum_weights=weights, k=25))
        scores = {task: random.random() for task in asked.keys() | node["cached"]}
        next_cache(scores, result_bits, world.cache_bits[0].item())
    play_slot(slot)


def main() -> None:
    for preset in ("paper", "scarce"):
        world = build_world(load_scenario(preset))
        small, large = Compiled(world, 8), Compiled(world, 256)
        slots = [written_out(world, large, replica) for replica in range(PLAIN_REPLICAS)]
        cumulative = [np.cumsum(d["preference"]).tolist() for d in world.demands.values()]
        bits = world.catalogue.result_bits.tolist()
        plain_market_s = best_seconds(lambda slots=slots: [play_market(s) for s in slots])
        plain_step_s = best_seconds(
            lambda w=world, s=slots, c=cumulative, b=bits: [plain_step(w, each, c, b) for each in s]
        )
        market_s, step_s = best_seconds(large.clear, 50) / 256, best_seconds(large.step, 50) / 256
        report(f"{preset}: market, 256 replicas", world.nodes / market_s, "node-slots/s")
        report("  over the plain market", plain_market_s / PLAIN_REPLICAS / market_s, "×")
        report(f"{preset}: whole step, 256 replicas", world.nodes / step_s, "node-slots/s")
        report("  over the plain step", plain_step_s / PLAIN_REPLICAS / step_s, "×")
        report(
            f"{preset}: whole step, 8 replicas",
            world.nodes * 8 / best_seconds(small.step, 200),
            "node-slots/s",
        )


if __name__ == "__main__":
    main()
