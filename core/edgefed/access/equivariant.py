"""One model for groups of any size, whose doubtful decisions are re-scored exactly.

Every device passes through the same weights, and sees the sums over the devices that are decoded
before and after it. Serving needs NumPy only; `equivariant_training` makes the weights.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from edgefed.access.problem import Allocation, Problem, decision_of
from edgefed.access.scoring import cheapest_of
from edgefed.base.storage import Arrays, load_arrays

WEIGHTS_PATH = Path(__file__).with_name("equivariant.safetensors")
WEIGHTS_KIND = "equivariant offloading model"

BLOCKS = 3
DOUBTFUL_DEVICES = 4

LOG_OFFSET = 0.02  # keeps the logarithm of a zero cost finite
LARGEST_FEATURE = 6  # inputs are clipped to this size, so that one extreme device cannot dominate

# Enough to fill a matrix product, and few enough to stay in the processor's cache.
DEVICES_PER_CHUNK = 2048


@functools.cache
def trained_weights() -> Arrays:
    return load_arrays(WEIGHTS_PATH, WEIGHTS_KIND)[0]


def features(problem: Problem, order: np.ndarray) -> np.ndarray:  # [device, group, feature]
    """Each device's inputs, strongest first. Costs are relative, so their unit does not matter."""
    terms = problem.terms[np.arange(len(order))[:, None], order]
    bits, received_w, local, upload_weight, server, server_s, deadline_s = terms.T
    bandwidth_hz, noise_w, _ = problem.uplink
    with np.errstate(all="ignore"):
        unit = server.mean(axis=0)
        local, server = local / unit, server / unit
        upload = upload_weight * bits / bandwidth_hz / unit
        alone = np.log2(1 + received_w / noise_w)  # bit/s per Hz with nobody else sending
        gain = np.log2(received_w + noise_w)
        gap = np.diff(gain, axis=0, append=np.full((1, len(order)), np.log2(noise_w)))
        surplus = local - server - upload / alone
        # Values that span orders of magnitude are shown as logarithms, and the rest as they are.
        wide = [local, server, upload, alone, -gap, surplus, surplus / np.sqrt(server)]
        narrow = [
            np.sqrt(server),
            np.isinf(local),
            gain - gain[0],
            server_s / deadline_s,
            bits / bandwidth_hz / deadline_s,
            np.sqrt(server) / np.sqrt(server).sum(axis=0),
        ]
        stacked = np.array([*wide, *narrow], dtype=np.float32)
        stacked[: len(wide)] = np.log(np.maximum(stacked[: len(wide)], 0) + LOG_OFFSET)
    # fmin and fmax also replace the NaNs of a device with no task or no signal.
    return np.fmax(np.fmin(stacked, LARGEST_FEATURE), -LARGEST_FEATURE).transpose(1, 2, 0)


def stronger_than(devices: int) -> np.ndarray:
    """The matrix that sums, for each device, those before it. The scale keeps the sums near 1."""
    return np.tri(devices, k=-1, dtype=np.float32) / 4


def forward(weights: Mapping[str, Any], inputs: Any, stronger: Any) -> Any:  # [device, group]
    """Offloading logits. It takes NumPy arrays or torch tensors, so serving and training agree."""
    devices, groups, _ = inputs.shape

    def layer(name: str, x: Any) -> Any:
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def summed(among: Any, x: Any) -> Any:
        return (among @ x.reshape(devices, -1)).reshape(x.shape)

    x = layer("embed", layer("input", inputs.reshape(devices * groups, -1)).clip(min=0))
    for block in range(BLOCKS):
        # Sums of rectified values can leave out the devices that will not offload.
        message = x.clip(min=0)
        mixed = layer(f"own{block}", x)
        mixed += summed(stronger, message) @ weights[f"stronger{block}.weight"]
        mixed += summed(stronger.T, message) @ weights[f"weaker{block}.weight"]
        x = x + layer(f"mix{block}", mixed.clip(min=0))
    return layer("output", x).reshape(devices, groups)


def predict(
    problem: Problem, doubtful: int = DOUBTFUL_DEVICES, weights: Arrays | None = None
) -> Allocation:
    """Try every choice for the `doubtful` least certain devices, and keep the cheapest.

    The cost is infinite for a group in which none of those candidates is feasible.
    """
    groups, devices = problem.shape
    step = max(1, DEVICES_PER_CHUNK // devices)
    chunks = (problem[start : start + step] for start in range(0, groups, step))
    parts = [
        cheapest_of(chunk, _candidates(chunk, min(doubtful, devices), weights or trained_weights()))
        for chunk in chunks
    ]
    return Allocation(*map(np.concatenate, zip(*parts, strict=True)))


def _candidates(problem: Problem, doubtful: int, weights: Arrays) -> np.ndarray:
    groups, devices = problem.shape
    order, rows = problem.strongest_first(), np.arange(groups)[:, None]
    logits = np.empty((groups, devices), np.float32)
    logits[rows, order] = forward(weights, features(problem, order), stronger_than(devices)).T
    logits[~problem.has_task] = -np.inf
    candidates = np.repeat((logits > 0)[:, None], 1 << doubtful, axis=1)
    least_certain = np.argsort(np.abs(logits), axis=1, kind="stable")[:, :doubtful]
    candidates[rows, :, least_certain] = decision_of(np.arange(1 << doubtful), doubtful).T
    return candidates
