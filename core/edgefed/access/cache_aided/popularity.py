"""Popularity series to forecast, and the simple forecasts that an LSTM has to beat.

A series is [slot, task]. Row t of a forecast is the guess for slot t, made from earlier rows only.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.signal import lfilter

from edgefed.access.cache_aided.caching import popularity_walk

Kind = Literal["walk", "counts", "seasonal"]

REQUESTS_PER_SLOT = 50
SEASON_SLOTS = 24


class Series(NamedTuple):
    truth: np.ndarray
    observed: np.ndarray


def draw_series(kind: Kind, seed: int, slots: int, tasks: int = 10) -> Series:
    """The paper's random walk: as it is, seen through a slot's requests, or with a daily swing."""
    rng = np.random.default_rng(seed)
    truth = popularity_walk(rng, slots, tasks)
    if kind == "counts":
        return Series(truth, rng.multinomial(REQUESTS_PER_SLOT, truth) / REQUESTS_PER_SLOT)
    if kind == "seasonal":
        turns = np.arange(slots)[:, None] / SEASON_SLOTS + rng.random(tasks)
        truth = as_popularity(truth * (1 + 0.5 * np.sin(2 * np.pi * turns)))
    return Series(truth, truth)


def as_popularity(weights: np.ndarray) -> np.ndarray:
    positive = np.maximum(weights, 1e-12)
    return positive / positive.sum(axis=-1, keepdims=True)


def last_value(observed: np.ndarray) -> np.ndarray:
    return np.vstack([np.full(observed.shape[1], 1 / observed.shape[1]), observed[:-1]])


def smoothing(observed: np.ndarray, training_slots: int) -> np.ndarray:
    """Exponential smoothing, with the step that best predicts the first `training_slots`."""

    def smoothed(series: np.ndarray, step: float) -> np.ndarray:
        levels, _ = lfilter([step], [1, step - 1], series, axis=0, zi=(1 - step) * series[:1])
        return last_value(levels)

    past = observed[:training_slots]
    steps = np.geomspace(0.01, 1, 25)
    return smoothed(
        observed, min(steps, key=lambda step: np.square(smoothed(past, step) - past).sum())
    )


class Coding(NamedTuple):
    """How a series is shown to a network: its levels or its increments, scaled to about 1.

    Increments suit exact observations, whose last value is already a good guess. Levels suit noisy
    ones, which have to be averaged.
    """

    increments: bool
    mean: float
    scale: float

    @classmethod
    def fit(cls, past: np.ndarray, increments: bool) -> "Coding":
        values = np.diff(past, axis=0) if increments else past
        return cls(increments, float(values.mean()), float(values.std()) or 1.0)

    def encode(self, observed: np.ndarray) -> np.ndarray:
        values = np.diff(observed, axis=0, prepend=observed[:1]) if self.increments else observed
        return (values - self.mean) / self.scale

    def decode(self, predicted: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """The forecast, from a network's guess for each row of `encode(observed)`."""
        values = predicted * self.scale + self.mean
        return as_popularity(values + last_value(observed) if self.increments else values)
