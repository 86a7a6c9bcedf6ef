"""simulation.toml: a scenario that simulates a live network on the requests that it logged."""

from statistics import fmean

import numpy as np

from edgefed.scenario import Scenario
from edgefed_protocol.live import REQUEST_LOG_FILE
from edgefed_protocol.live.traffic import Traffic

SIMULATION_FILE = "simulation.toml"


def simulation_of(scenario: Scenario, traffic: Traffic) -> Scenario:
    live = scenario.live
    round_trip_s = fmean([own.round_trip_s for own in traffic.nodes.values()] or [0.0])
    policy_bits = np.multiply(scenario.network.cache_bits, 1 - live.waiting_share)
    return scenario.resolved(
        {
            "trace.path": REQUEST_LOG_FILE,
            "trace.slot_s": live.slot_s,
            "training.replicas": 1,  # a live node has one stream of requests to learn from
            "network.cache_bits": policy_bits.round().tolist(),
            "costs.round_trip_s": round(min(round_trip_s, 3600), 4),
            "functions": {},
            "live": {},
        }
    )
