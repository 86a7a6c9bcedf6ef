"""Training the equivariant model on fresh groups that the exact solver labels.

``python -m edgefed.access.equivariant_training OUT.safetensors`` repeats the run that made the
weights in this package.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from edgefed.access.equivariant import BLOCKS, WEIGHTS_KIND, features, forward, stronger_than
from edgefed.access.exact import solve_exactly
from edgefed.access.multitask.offloading import offloading_problem, sample_devices
from edgefed.access.problem import Problem
from edgefed.access.training import minimise
from edgefed.base.storage import Arrays, save_arrays
from edgefed.learners.networks import tensor
from edgefed.scenario.access import Constants

WIDTH = 48
GROUP_SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 20, 32, 56)
DEVICES_PER_BATCH = 1024


def train(steps: int = 12_000, seed: int = 0) -> Arrays:
    rng = np.random.default_rng(seed)
    weights = _first_weights(rng, inputs=_labelled_batch(rng)[0].shape[-1])

    def batch_loss() -> torch.Tensor:
        inputs, labels = _labelled_batch(rng)
        logits = forward(weights, inputs, tensor(stronger_than(len(inputs))))
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)

    minimise(torch.nn.ParameterList(weights.values()), batch_loss, steps, peak_rate=3e-3)
    return {name: weight.detach().numpy() for name, weight in weights.items()}


def _draw_problem(rng: np.random.Generator) -> Problem:
    """Half the batches follow the paper. The rest vary its constants and deadlines."""
    size = int(rng.choice(GROUP_SIZES))
    devices = sample_devices(rng, DEVICES_PER_BATCH // size, size)
    paper = Constants()
    if rng.random() < 0.5:
        return offloading_problem(devices, paper)
    constants = Constants(
        bandwidth_hz=paper.bandwidth_hz * 10 ** rng.uniform(-0.5, 1.5),
        server_hz=paper.server_hz * 10 ** rng.uniform(-0.3, 0.9),
        noise_w=paper.noise_w * 10 ** rng.uniform(0, 10),
    )
    if rng.random() < 0.5:
        hurried = rng.random(devices.deadline_s.shape) < 3 / size
        devices.deadline_s[hurried] = rng.uniform(0.7, 2, hurried.sum())
    return offloading_problem(devices, constants)


def _labelled_batch(rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    problem = _draw_problem(rng)
    best, _ = solve_exactly(problem)
    feasible = np.isfinite(best.cost)
    if feasible.mean() < 0.25:
        return _labelled_batch(rng)
    order = problem[feasible].strongest_first()
    labels = np.take_along_axis(best.offload[feasible], order, axis=1).T
    return tensor(features(problem[feasible], order)), tensor(labels)


def _first_weights(rng: np.random.Generator, inputs: int) -> dict[str, torch.Tensor]:
    shapes = {"input": (inputs, WIDTH), "embed": (WIDTH, WIDTH), "output": (WIDTH, 1)}
    for block in range(BLOCKS):
        shapes |= {
            f"{part}{block}": (WIDTH, WIDTH) for part in ("own", "stronger", "weaker", "mix")
        }
    weights = {}
    for name, (rows, columns) in shapes.items():
        weights[f"{name}.weight"] = rng.uniform(-1, 1, (rows, columns)) / np.sqrt(rows)
        if not name.startswith(("stronger", "weaker")):
            weights[f"{name}.bias"] = np.zeros(columns)
    return {name: torch.nn.Parameter(tensor(weight)) for name, weight in weights.items()}


if __name__ == "__main__":
    (path,) = sys.argv[1:]
    save_arrays(Path(path), WEIGHTS_KIND, train())
