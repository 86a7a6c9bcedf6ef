"""Caching by the cache-aided NOMA paper's forecast: an LSTM predicts each task's next request."""

import numpy as np
import torch
from pydantic import Field

from edgefed.base.seeds import generator
from edgefed.base.storage import Arrays
from edgefed.learners.lstm import BATCH, Lstm
from edgefed.learners.networks import Adam, tensor
from edgefed.policies.greedy import Greedy, GreedyOptions
from edgefed.policies.interface import Site, View

WINDOW_SLOTS = 16
OLDEST_FIRST = np.arange(WINDOW_SLOTS, dtype=np.uint64)[::-1]


class LstmOptions(GreedyOptions):
    learning_rate: float = Field(0.02, gt=0, le=1)
    update_every_slots: int = Field(4, ge=1)


class LstmCache(Greedy):
    """`greedy`, with the chance of a request in the next slot in place of the mean request rate.

    The network reads whether the task was requested in each slot of a window, beside that mean,
    which remembers what the window has dropped. Nodes train it together.
    """

    learns = True
    Options = LstmOptions

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.network = Lstm(generator(site.scenario.seed, "lstm"), inputs=2)
        self.optimiser = Adam(self.network)
        self.learning_rate = self.options.learning_rate
        # A bit for each slot, the newest lowest. It is brought up to date only when it is read.
        self.history = np.zeros(site.keys, np.uint64)
        self.seen_at = np.zeros(site.keys, np.int64)
        self.last_keys, self.last_windows = np.empty(0, np.int64), np.empty((0, 0, 0), np.float32)
        self.losses: list[float] = []

    def forecast(self, view: View) -> np.ndarray:
        mean_rate = super().forecast(view)
        now, requested = self.request_rate.slots, view.requests > 0
        if self.site.training and now % self.options.update_every_slots == 0:
            self._learn(np.isin(self.last_keys, view.key[requested]))

        elapsed = np.minimum(now - self.seen_at[view.key], WINDOW_SLOTS).astype(np.uint64)
        history = self.history[view.key] << elapsed | requested
        self.history[view.key], self.seen_at[view.key] = history, now
        windows = np.empty((len(history), WINDOW_SLOTS, 2), np.float32)
        windows[..., 0] = history[:, None] >> OLDEST_FIRST & 1
        windows[..., 1] = np.log(mean_rate[:, None] + 1e-4) / 2
        self.last_keys, self.last_windows = view.key.copy(), windows
        if not len(windows):
            return mean_rate
        with torch.no_grad():
            return self._logits(windows).sigmoid().numpy()

    def forget(self, keys: np.ndarray) -> None:
        super().forget(keys)
        self.history[keys] = 0

    def begin_round(self, number: int) -> None:
        remaining = 1 - (number - 1) / max(self.site.scenario.training.rounds, 1)
        self.learning_rate = self.options.learning_rate * remaining
        self.losses = []

    def end_round(self) -> float | None:
        return float(np.mean(self.losses)) if self.losses else None

    def weights(self) -> Arrays:
        return {name: value.numpy().copy() for name, value in self.network.state_dict().items()}

    def load_weights(self, weights: Arrays) -> None:
        self.network.load_state_dict({name: tensor(value) for name, value in weights.items()})

    def _logits(self, windows: np.ndarray) -> torch.Tensor:
        return self.network(tensor(windows))[:, -1]

    def _learn(self, came: np.ndarray) -> None:
        """One step on the last slot's rows, now that it is known which were requested again."""
        if len(came):
            rows = self.rng.permutation(len(came))[:BATCH]
            loss = torch.nn.functional.binary_cross_entropy_with_logits(
                self._logits(self.last_windows[rows]), tensor(came[rows])
            )
            loss.backward()
            self.optimiser.step(self.learning_rate)
            self.losses.append(loss.item())
