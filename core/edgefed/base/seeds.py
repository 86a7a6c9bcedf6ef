"""Independent random streams from one seed, so that any process can redraw its own."""

import zlib

import numpy as np


def generator(seed: int, *labels: str | int) -> np.random.Generator:
    """The stream that these labels name. Equal arguments give equal draws."""
    key = [zlib.crc32(label.encode()) if isinstance(label, str) else label for label in labels]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
