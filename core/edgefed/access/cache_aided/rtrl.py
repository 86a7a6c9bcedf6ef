"""The cache-aided paper's online LSTM: real-time recurrent learning (Eqs. 18, 19 and 33 to 38).

Nothing is unrolled. Each series carries the derivatives of its state with respect to every weight
forward in time, so a slot's gradient is ready as soon as its error is known.
"""

import numpy as np
from scipy.special import expit

from edgefed.access.cache_aided.popularity import Coding


class OnlineLstm:
    """One LSTM shared by several scalar series."""

    def __init__(self, rng: np.random.Generator, series: int, hidden: int = 16) -> None:
        # Input, forget, candidate and output gates, each a function of [h, x, 1].
        self.gates = rng.uniform(-1, 1, (4, hidden, hidden + 2)) / np.sqrt(hidden)
        self.readout = np.zeros(hidden)
        self.h, self.c = np.zeros((2, series, hidden))
        self.dh, self.dc = np.zeros((2, series, hidden, self.gates.size))

    def predict(self) -> np.ndarray:  # [series]
        return self.h @ self.readout  # Eq. 17

    def observe(self, x: np.ndarray) -> None:
        """Take one step of Eqs. 11 to 16, and of their derivatives."""
        series, hidden = self.h.shape
        inputs = np.column_stack([self.h, x, np.ones(series)])
        sums = np.einsum("guk,sk->gsu", self.gates, inputs)
        (i, f, o), d = expit(sums[[0, 1, 3]]), np.tanh(sums[2])
        c = f * self.c + i * d
        squashed = np.tanh(c)

        # How the cell moves with the first three gates' sums, and the output with the fourth's.
        slopes = np.stack(
            [d * i * (1 - i), self.c * f * (1 - f), i * (1 - d * d), squashed * o * (1 - o)]
        )
        # A weight moves a sum in two ways: through the last output, and directly in its own unit.
        through_h = slopes[..., None] * self.gates[:, None, :, :hidden]
        dc = f[..., None] * self.dc + through_h[:3].sum(axis=0) @ self.dh  # Eqs. 35 to 38
        dh = through_h[3] @ self.dh  # Eq. 34
        units = np.arange(hidden)
        for gate, derivative in enumerate((dc, dc, dc, dh)):
            direct = slopes[gate][..., None] * inputs[:, None]
            derivative.reshape(series, hidden, *self.gates.shape)[:, units, gate, units] += direct
        dh += (o * (1 - squashed**2))[..., None] * dc  # Eq. 33
        self.h, self.c, self.dh, self.dc = o * squashed, c, dh, dc

    def gradients(self, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the prediction's mean squared error, for the gates (Eq. 19) and readout (Eq. 18)."""
        errors = 2 * (self.predict() - target) / len(target)
        return (errors @ (self.readout @ self.dh)).reshape(self.gates.shape), errors @ self.h


def forecast_by_rtrl(
    observed: np.ndarray,  # [slot, task]
    *,
    increments: bool,
    rate: float | None = 0.1,
    scaling_slots: int = 50,
    seed: int = 0,
) -> np.ndarray:
    """Guess each slot, then learn from it. A `rate` of None is the paper's 1/t.

    The first `scaling_slots` set the input's scale, so only later rows are true forecasts.
    """
    coding = Coding.fit(observed[:scaling_slots], increments)
    network = OnlineLstm(np.random.default_rng(seed), observed.shape[1])
    guesses = np.empty_like(observed)
    for slot, value in enumerate(coding.encode(observed)):
        guesses[slot] = network.predict()
        step = 1 / (slot + 1) if rate is None else rate
        for weights, gradient in zip(
            (network.gates, network.readout), network.gradients(value), strict=True
        ):
            # One outlier must not throw away what has been learned.
            weights -= step * gradient / max(1.0, float(np.linalg.norm(gradient)))
        network.observe(value)
    return coding.decode(guesses, observed)
