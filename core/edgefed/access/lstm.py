"""The cache-aided paper's popularity forecast, trained through time (Algorithm 1)."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from edgefed.access.popularity import Coding
from edgefed.access.training import initialise, minimise
from edgefed.learners.networks import tensor

HIDDEN = 16
WINDOW_SLOTS = 32
BATCH = 64


class Lstm(torch.nn.Module):
    """Eqs. 11 to 17. Each task is a series of its own, and all share the weights."""

    def __init__(self, rng: np.random.Generator, inputs: int = 1) -> None:
        super().__init__()
        self.cells = torch.nn.LSTM(inputs, HIDDEN, batch_first=True)
        self.readout = torch.nn.Linear(HIDDEN, 1)
        initialise(self, rng)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:  # [series, slot]
        """The guess for what follows each slot of `windows`, [series, slot, input]."""
        return self.readout(self.cells(windows)[0])[..., 0]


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
