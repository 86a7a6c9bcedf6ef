"""The training loop that the access layer's networks share."""

import math
from collections.abc import Callable

import numpy as np
import torch

from edgefed.learners.networks import Adam

RISING_SHARE = 0.3


def one_cycle(progress: float) -> float:
    """The learning rate over its peak: it rises from a twenty-fifth, and then falls to nothing."""
    if progress < RISING_SHARE:
        return 0.04 + 0.96 * math.sin(math.pi / 2 * progress / RISING_SHARE) ** 2
    return math.sin(math.pi / 2 * (1 - progress) / (1 - RISING_SHARE)) ** 2


def minimise(
    module: torch.nn.Module,
    batch_loss: Callable[[], torch.Tensor],
    steps: int,
    peak_rate: float,
    goal: float = 0.0,
) -> np.ndarray:
    """Run Adam for `steps`, or until a batch's loss is under `goal`. Returns each batch's loss."""
    optimiser, losses = Adam(module), []
    for step in range(steps):
        loss = batch_loss()
        loss.backward()
        optimiser.step(peak_rate * one_cycle(step / steps))
        losses.append(loss.item())
        if losses[-1] < goal:
            break
    return np.array(losses)
