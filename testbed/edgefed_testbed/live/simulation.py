"""simulation.toml: a scenario that simulates a live network on the requests that it logged."""

from statistics import fmean

import numpy as np

from edgefed.scenario import Scenario
from edgefed_protocol.live import REQUEST_LOG_FILE
from edgefed_protocol.live.traffic import Traffic

SIMULATION_FILE = "simulation.toml"


def simulation_of(scenario: Scenario, traffic: Traffic) -> Scenario:
    live, totals = scenario.live, traffic.totals
    # A simulated purchase takes no time, so the round trip is spread over the price of its bits.
    round_trip_s = fmean([own.round_trip_s for own in traffic.nodes.values()] or [0.0])
    mean_bits = 8 * max(totals.answered_bytes, 1) / max(totals.measures()["requests"], 1)
    bit_price = scenario.market.share_credits_per_bit
    bit_price += scenario.costs.time_weight * round_trip_s / mean_bits
    policy_bits = np.multiply(scenario.network.cache_bits, 1 - live.waiting_share)
    return scenario.resolved(
        {
            "trace.path": REQUEST_LOG_FILE,
            "trace.slot_s": live.slot_s,
            "network.cache_bits": policy_bits.round().tolist(),
            "market.share_credits_per_bit": float(f"{bit_price:.2g}"),
            "functions": {},
            "live": {},
        }
    )
