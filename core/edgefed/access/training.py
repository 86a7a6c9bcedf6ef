"""The training loop that the access layer's networks share."""

from collections.abc import Callable, Iterable

import numpy as np
import torch


def minimise(
    parameters: Iterable[torch.Tensor],
    batch_loss: Callable[[], torch.Tensor],
    steps: int,
    peak_rate: float,
    goal: float = 0.0,
) -> np.ndarray:  # [step]
    """Run Adam on a one-cycle schedule, or until a batch's loss is under `goal`. Returns each."""
    optimiser = torch.optim.Adam(parameters, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, peak_rate, total_steps=steps)
    losses = np.empty(steps)
    # These networks are too small to gain from threads, and one thread makes sums repeatable.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            for step in range(steps):
                optimiser.zero_grad()
                loss = batch_loss()
                loss.backward()
                optimiser.step()
                schedule.step()
                losses[step] = loss.item()
                if losses[step] < goal:
                    return losses[: step + 1]
    finally:
        torch.set_num_threads(threads)
    return losses


def initialise(module: torch.nn.Module, rng: np.random.Generator) -> None:
    """Draw a module's weights from `rng`, so that they owe nothing to torch's global state."""
    with torch.no_grad():
        for parameter in module.parameters():
            bound = max(parameter.shape[-1], 16) ** -0.5
            parameter.copy_(torch.from_numpy(rng.uniform(-bound, bound, parameter.shape)))
