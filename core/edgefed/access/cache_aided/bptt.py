"""The cache-aided paper's popularity forecast, trained through time (Algorithm 1)."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from edgefed.access.cache_aided.popularity import Coding
from edgefed.access.training import minimise
from edgefed.learners.lstm import BATCH, Lstm
from edgefed.learners.networks import tensor

WINDOW_SLOTS = 32


def forecast_by_bptt(
    observed: np.ndarray,  # [slot, task]
    training_slots: int,
    *,
    increments: bool,
    steps: int = 1000,
    rate: float = 0.02,
    goal: float = 0.0,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit on the first `training_slots`. Returns every slot's forecast and each step's loss."""
    rng = np.random.default_rng(seed)
    network, coding = Lstm(rng), Coding.fit(observed[:training_slots], increments)
    coded = coding.encode(observed).astype(np.float32)
    examples = sliding_window_view(coded[:training_slots], WINDOW_SLOTS + 1, axis=0)

    def batch_loss() -> torch.Tensor:
        starts, tasks = (rng.integers(count, size=BATCH) for count in examples.shape[:2])
        batch = tensor(examples[starts, tasks])
        # Guesses early in a window have too little to go on, and are never used.
        errors = network(batch[:, :-1, None]) - batch[:, 1:]
        return errors[:, WINDOW_SLOTS // 2 :].square().mean()

    losses = minimise(network, batch_loss, steps, rate, goal)
    padded = np.pad(coded[:-1], ((WINDOW_SLOTS, 0), (0, 0)))
    windows = sliding_window_view(padded, WINDOW_SLOTS, axis=0)  # [slot, task, window]
    with torch.no_grad():
        guesses = [
            network(tensor(task[..., None].copy()))[:, -1].numpy()
            for task in windows.swapaxes(0, 1)
        ]
    return coding.decode(np.transpose(guesses), observed), losses
