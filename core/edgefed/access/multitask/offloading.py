"""The model of "Computation Offloading in Multi-Access Edge Computing Networks: A Multi-Task
Learning Approach", here called the multi-task paper."""

from typing import Literal, NamedTuple

import numpy as np

from edgefed.access.exact import solve_exactly
from edgefed.access.problem import TOLERANCE, Problem, uplink
from edgefed.base.errors import InputError
from edgefed.scenario.access import Constants

CYCLES_PER_BIT = 3000
MAX_TIGHT_DEVICES = 5


class Devices(NamedTuple):
    """Each field is [group, device]."""

    input_bits: np.ndarray
    cycles: np.ndarray
    local_hz: np.ndarray
    h: np.ndarray  # the channel's amplitude: the power gain is h²
    alpha: np.ndarray  # cost per second
    beta: np.ndarray  # cost per joule
    deadline_s: np.ndarray

    def take(self, index: slice | np.ndarray) -> "Devices":
        return Devices(*(column[index] for column in self))


def offloading_problem(devices: Devices, constants: Constants) -> Problem:
    """Eqs. 4 to 6 for a device that computes, and Eqs. 13 to 15 for one that offloads."""
    bits, cycles, local_hz, h, alpha, beta, deadline_s = devices
    local_s, server_s = cycles / local_hz, cycles / constants.server_hz
    local_cost = alpha * local_s + beta * constants.kappa * local_hz**2 * cycles
    return Problem.of(
        uplink(constants.bandwidth_hz, constants.noise_w, constants.interference),
        bits=bits,
        received_w=constants.tx_power_w * h**2,
        local_cost=np.where(local_s <= deadline_s * (1 + TOLERANCE), local_cost, np.inf),
        upload_weight=alpha + beta * constants.tx_power_w,
        server_weight=(alpha + beta * constants.idle_power_w) * server_s,
        server_s=server_s,
        deadline_s=deadline_s,
    )


def sample_devices(
    rng: np.random.Generator, groups: int, size: int, deadline: Literal["loose", "tight"] = "loose"
) -> Devices:
    """Random groups from the ranges of Table I.

    A loose deadline is 1 s, or the device's own time if that is longer. A tight one is always 1 s,
    and groups that no decision can serve under the paper's constants are drawn again.
    """
    shape = (groups, size)
    bits, local_hz = rng.uniform(1e3, 5e5, shape), rng.uniform(1e8, 1e9, shape)
    h, alpha, cycles = 1 - rng.random(shape), rng.random(shape), CYCLES_PER_BIT * bits
    devices = Devices(bits, cycles, local_hz, h, alpha, 1 - alpha, np.maximum(1, cycles / local_hz))
    if deadline == "loose":
        return devices
    if size > MAX_TIGHT_DEVICES:
        raise InputError(
            f"Few groups of {size} can meet a tight deadline. "
            f"Use at most {MAX_TIGHT_DEVICES} devices, or the loose deadline."
        )
    devices.deadline_s[:] = 1
    hopeless = np.isinf(solve_exactly(offloading_problem(devices, Constants()))[0].cost)
    if hopeless.any():
        redrawn = sample_devices(rng, int(hopeless.sum()), size, deadline)
        for column, fresh in zip(devices, redrawn, strict=True):
            column[hopeless] = fresh
    return devices
