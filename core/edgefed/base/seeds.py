"""Independent random streams from one seed, so that any process can redraw its own."""

import random
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def generator(seed: int, *labels: str | int) -> np.random.Generator:
    """The stream that these labels name. Equal arguments give equal draws."""
    key = [zlib.crc32(label.encode()) if isinstance(label, str) else label for label in labels]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def seed_libraries(seed: int, *labels: str | int) -> None:
    """Seed the global generators of Python, NumPy and torch, for code that is not ours.

    Nodes in one process share those generators, so each call to such code is seeded afresh.
    """
    number = zlib.crc32(repr((seed, *labels)).encode())
    random.seed(number)
    np.random.seed(number)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(number)
        # Sums that are split over threads round differently, and torch's threads hang in a fork.
        if torch.get_num_threads() > 1:
            torch.set_num_threads(1)


@contextmanager
def libraries_left_as_found() -> Iterator[None]:
    """Undo `seed_libraries`, so that the caller's own random numbers do not start repeating."""
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])
