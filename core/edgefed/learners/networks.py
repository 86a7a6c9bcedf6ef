"""Small networks and their optimiser, made to give the same bits in every process."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam

# Sums split over threads round differently, and these networks are too small to gain from them.
torch.set_num_threads(1)


def tensor(array: np.ndarray) -> Tensor:
    """A float32 copy in torch's own memory, since BLAS may round by how its input is aligned."""
    return torch.from_numpy(array.astype(np.float32, copy=False)).clone()


def initialise(module: torch.nn.Module, rng: np.random.Generator) -> None:
    """Draw a module's weights from `rng`, so that they owe nothing to torch's global state."""
    with torch.no_grad():
        for parameter in module.parameters():
            bound = max(parameter.shape[-1], 16) ** -0.5
            parameter.copy_(torch.from_numpy(rng.uniform(-bound, bound, parameter.shape)))


class Perceptron(nn.Module):
    """Fully connected layers with ReLU between them, drawn from `rng` rather than torch's state."""

    def __init__(
        self, widths: Sequence[int], rng: np.random.Generator, output_gain: float = 0.1
    ) -> None:
        super().__init__()
        self._layers = []  # a plain list: looking parameters up costs more than a small layer
        for depth, (inputs, outputs) in enumerate(pairwise(widths), 1):
            gain = output_gain if depth == len(widths) - 1 else np.sqrt(2)
            weight = nn.Parameter(tensor(rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs))))
            bias = nn.Parameter(torch.zeros(outputs))
            self.register_parameter(f"weight{depth}", weight)
            self.register_parameter(f"bias{depth}", bias)
            self._layers.append((weight, bias))

    def forward(self, x: Tensor) -> Tensor:  # [batch, inputs] to [batch, outputs]
        for weight, bias in self._layers[:-1]:
            x = torch.addmm(bias, x, weight).relu_()
        weight, bias = self._layers[-1]
        return torch.addmm(bias, x, weight)

    def predict(self, x: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            return self.forward(tensor(x)).numpy()


class Adam:
    """Torch's fused Adam step. `torch.optim.Adam` would import the compiler in every process."""

    def __init__(self, module: nn.Module) -> None:
        self._parameters: list[Tensor] = [
            each for each in module.parameters() if each.requires_grad
        ]
        self._means = [torch.zeros_like(each) for each in self._parameters]
        self._squares = [torch.zeros_like(each) for each in self._parameters]
        self._steps = [torch.zeros(()) for _ in self._parameters]

    def step(self, learning_rate: float, *others: "Adam") -> None:
        """Follow the gradients that `backward` left, and clear them.

        `others` step in the same call, because its overhead is most of a small network's step.
        """
        rows = [
            row
            for each in (self, *others)
            for row in zip(each._parameters, each._means, each._squares, each._steps, strict=True)
            if row[0].grad is not None
        ]
        if not rows:
            return
        parameters, means, squares, steps = map(list, zip(*rows, strict=True))
        with torch.no_grad():
            adam(
                parameters, [each.grad for each in parameters], means, squares, [], steps,
                fused=True, amsgrad=False, maximize=False,
                lr=learning_rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
            )  # fmt: skip
        for each in parameters:
            each.grad = None

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"means": self._means, "squares": self._squares, "steps": self._steps}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        for name, tensors in self.state_dict().items():
            for own, saved in zip(tensors, state[name], strict=True):
                own.copy_(torch.as_tensor(saved))
