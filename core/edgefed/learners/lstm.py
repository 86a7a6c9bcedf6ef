"""The cache-aided NOMA paper's network for forecasting popularity."""

import numpy as np
import torch

from edgefed.learners.networks import initialise

HIDDEN = 16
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
