"""A scenario with its seed drawn: the catalogue, the map and each node's demand."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgefed.base.storage import Arrays, load_arrays, save_arrays
from edgefed.contracts import MICRO, Contract, load_contract
from edgefed.scenario import Scenario
from edgefed.scenario.schedule import Phase
from edgefed.world.catalogue import Catalogue
from edgefed.world.demand import Demand, PreferenceDemand, ReplayedDemand
from edgefed.world.topology import Topology, nearest_topology


class DemandTraits(NamedTuple):
    """What a policy may know of a workload. It never asks which kind of workload it has."""

    # Training replays the same requests with this period. None if it never repeats them.
    repeats_every_slots: int | None = None
    drifts: bool = False  # whether the scenario announces that popularity moves


@dataclass(frozen=True, eq=False)
class World:
    scenario: Scenario
    catalogue: Catalogue
    positions_m: np.ndarray  # [node, 2]
    first_cache_order: np.ndarray  # tasks that caches start with, as far as they fit
    demands: dict[int, Arrays]  # private to each node: a process loads only its own
    families: np.ndarray  # int64 [task]: the application that each task belongs to
    family_count: int  # some may have no task, so that a model's shape does not depend on the seed
    traits: DemandTraits
    # If `demands` hold streams of requests in place of preferences, the slots that training sees.
    training_window: range | None = None
    object_names: Sequence[str] = ()  # from a trace, for the report alone

    @property
    def nodes(self) -> int:
        return self.scenario.network.nodes

    def demand(self, node: int, phase: Phase, replicas: int) -> Demand:
        """What a node's users ask for in any slot of a phase, before their devices serve any."""
        own = self.demands[node]
        if self.training_window is None:
            return PreferenceDemand(own["preference"], self.scenario, node, phase, replicas)
        window = self.training_window if phase == "train" else range(self.scenario.evaluation.slots)
        return ReplayedDemand(own["slots"], own["tasks"], window, replicas)

    @cached_property
    def topology(self) -> Topology:
        network = self.scenario.network
        return nearest_topology(self.positions_m, network.neighbours, network.min_distance_m)

    @cached_property
    def cpu_hz(self) -> np.ndarray:
        return np.full(self.nodes, self.scenario.network.cpu_hz, np.float64)

    @cached_property
    def cache_bits(self) -> np.ndarray:
        bits = self.scenario.network.cache_bits_for(int(self.catalogue.result_bits.sum()))
        return np.full(self.nodes, bits).astype(np.int64)

    @cached_property
    def contract(self) -> Contract:
        market = self.scenario.market
        return load_contract(
            market.contract, market.share_credits_per_bit, market.compute_credits_per_cycle
        )

    @cached_property
    def base_prices(self) -> tuple[np.ndarray, np.ndarray]:
        """Micro-credits to share and to compute each task, from a seller with no interest in it.

        Only policies read these, so a share's also holds the cost of waiting for its round trip.
        """
        no_interest, costs = np.zeros(self.catalogue.kinds, np.int64), self.scenario.costs
        wait_micro = round(MICRO * costs.time_weight * costs.round_trip_s)
        return (
            self.contract.share_price(self.catalogue.result_bits, no_interest) + wait_micro,
            self.contract.compute_price(self.catalogue.cycles, no_interest),
        )


def save_world(
    world: World, path: Path, demands_of: Iterable[int] = (), *, with_names: bool = False
) -> None:
    """Write what every member may know, and the demand of the given nodes alone."""
    arrays = world.catalogue._asdict()
    arrays |= {
        name: getattr(world, name) for name in ("positions_m", "first_cache_order", "families")
    }
    for node in demands_of:
        arrays |= {f"{node}/{name}": array for name, array in world.demands[node].items()}
    if with_names and world.object_names:
        arrays["object_names"] = np.frombuffer(json.dumps(world.object_names).encode(), np.uint8)
    window = world.training_window and [world.training_window.start, world.training_window.stop]
    notes = {"family_count": world.family_count, "traits": world.traits, "training_window": window}
    save_arrays(path, "world", arrays, **notes)


def load_world(scenario: Scenario, path: Path) -> World:
    arrays, notes = load_arrays(path, "world")
    if not notes:
        arrays, notes = _from_release_0_2(arrays, scenario)
    demands: dict[int, Arrays] = {}
    for key, array in arrays.items():
        node, slash, name = key.partition("/")
        if slash:
            demands.setdefault(int(node), {})[name] = array
    return World(
        scenario,
        Catalogue(*(arrays[name] for name in Catalogue._fields)),
        arrays["positions_m"],
        arrays["first_cache_order"],
        demands,
        arrays["families"],
        notes["family_count"],
        DemandTraits(*notes["traits"]),
        notes["training_window"] and range(*notes["training_window"]),
        json.loads(arrays["object_names"].tobytes()) if "object_names" in arrays else (),
    )


def _from_release_0_2(arrays: Arrays, scenario: Scenario) -> tuple[Arrays, dict[str, Any]]:
    """That release stored no notes. It had no families, and its only streams were logs."""
    period = scenario.trace.path and scenario.trace.training_slots(scenario.evaluation.slots)
    return arrays | {"families": np.zeros_like(arrays["cycles"])}, {
        "family_count": 1,
        "traits": (period, scenario.tasks.drift_every_slots is not None),
        "training_window": period and (0, period),
    }
