"""The kinds of task that users can ask for."""

import hashlib
from typing import NamedTuple

import numpy as np

from edgefed.scenario.tasks import Tasks


class Catalogue(NamedTuple):
    input_bits: np.ndarray  # int64 [task]
    cycles: np.ndarray  # int64 [task]
    result_bits: np.ndarray  # int64 [task]

    @property
    def kinds(self) -> int:
        return len(self.cycles)

    def sha256(self) -> bytes:
        return hashlib.sha256(np.stack(self).astype(">i8").tobytes()).digest()


def draw_catalogue(tasks: Tasks, uniforms: np.ndarray) -> Catalogue:
    """Sizes in the scenario's ranges, from `uniforms` [3, task] in [0, 1)."""
    input_bits, cycles_per_bit, result_bits = (
        low + (high - low) * uniform
        for (low, high), uniform in zip(
            (tasks.input_bits, tasks.cycles_per_bit, tasks.result_bits), uniforms, strict=True
        )
    )
    sizes = input_bits, input_bits.round() * cycles_per_bit, result_bits
    return Catalogue(*(np.maximum(size.round(), 1).astype(np.int64) for size in sizes))
