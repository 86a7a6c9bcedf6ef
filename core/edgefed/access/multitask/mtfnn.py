"""The multi-task paper's network: it classifies the decision and regresses the shares."""

import numpy as np
import torch
from torch import nn

from edgefed.access.multitask.offloading import Devices
from edgefed.access.problem import Allocation, class_index, decision_of
from edgefed.access.training import minimise
from edgefed.learners.networks import initialise, tensor

BATCH = 256


class Mtfnn(nn.Module):
    """Figure 2: 6N inputs, layers of 15 and 10 units, then 2^N logits and N shares.

    With `sort`, it sees the devices strongest first, so it need not learn the decoding order.
    """

    def __init__(self, devices: int, sort: bool = True) -> None:
        super().__init__()
        self.devices, self.sort = devices, sort
        self.trunk = nn.Sequential(
            nn.Linear(6 * devices, 15), nn.ReLU(), nn.Linear(15, 10), nn.ReLU()
        )
        self.decision_head = nn.Linear(10, 1 << devices)
        self.share_head = nn.Linear(10, devices)
        self.mean, self.deviation = np.zeros(6 * devices), np.ones(6 * devices)

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = self.trunk(inputs)
        return self.decision_head(hidden), self.share_head(hidden).sigmoid()

    def fit(self, groups: Devices, best: Allocation, steps: int = 12_000, seed: int = 0) -> None:
        """Minimise cross-entropy plus squared error against the exact answers (Section IV-C)."""
        rng = np.random.default_rng(seed)
        initialise(self, rng)
        raw, order = self._arrange(groups)
        self.mean, spread = raw.mean(axis=0), raw.std(axis=0)
        # An input that never varies has only rounding error to scale by.
        self.deviation = np.where(spread > 1e-9 * np.abs(self.mean), spread, 1)
        inputs = self._standardise(raw)
        classes = torch.from_numpy(class_index(np.take_along_axis(best.offload, order, axis=1)))
        shares = tensor(np.take_along_axis(best.shares, order, axis=1))

        def batch_loss() -> torch.Tensor:
            rows = torch.from_numpy(rng.integers(len(inputs), size=BATCH))
            logits, predicted = self(inputs[rows])
            wrong_class = nn.functional.cross_entropy(logits, classes[rows])
            return wrong_class + nn.functional.mse_loss(predicted, shares[rows])

        minimise(self, batch_loss, steps, peak_rate=0.01)

    @torch.no_grad()
    def predict(self, groups: Devices) -> tuple[np.ndarray, np.ndarray]:
        """The two heads' outputs in input order.

        They may disagree or miss a deadline. To act on the decision, give it to `allocate`.
        """
        raw, order = self._arrange(groups)
        logits, shares = self(self._standardise(raw))
        offload = decision_of(logits.numpy().argmax(axis=1), self.devices)
        places = np.argsort(order, axis=1)
        return np.take_along_axis(offload, places, 1), np.take_along_axis(shares.numpy(), places, 1)

    def _arrange(self, groups: Devices) -> tuple[np.ndarray, np.ndarray]:
        key = -groups.h if self.sort else np.zeros_like(groups.h)
        order = np.argsort(key, axis=1, kind="stable")
        # The deadline, the last field, is not one of the paper's inputs.
        return np.hstack([np.take_along_axis(field, order, axis=1) for field in groups[:6]]), order

    def _standardise(self, raw: np.ndarray) -> torch.Tensor:
        return tensor((raw - self.mean) / self.deviation)
