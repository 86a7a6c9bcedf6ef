"""The measurements behind `edgefed reproduce noma-cache`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from edgefed.access.cache_aided.bptt import forecast_by_bptt
from edgefed.access.cache_aided.caching import (
    INPUT_KB,
    CachingConstants,
    caching_problem,
    draw_cell,
)
from edgefed.access.cache_aided.learners import Saq
from edgefed.access.cache_aided.popularity import Kind, draw_series, last_value, smoothing
from edgefed.access.cache_aided.rtrl import forecast_by_rtrl
from edgefed.access.methods import LEARNERS, RULES
from edgefed.access.scoring import charges
from edgefed.base.seeds import generator

SHOWN_SLOTS = 200


def energies(
    method: str, slots: int, seeds: int, input_kb: float | None = None, **constants: Any
) -> list[dict[str, float]]:
    """By seed, joules a slot in the last tenth of a run, frozen after learning on the rest."""
    measured = []
    for seed in range(seeds):
        cell = draw_cell(seed, slots, input_kb=(input_kb, input_kb) if input_kb else INPUT_KB)
        problem = caching_problem(cell, CachingConstants(**constants))
        past, tail = problem[: -slots // 10], problem[-slots // 10 :]
        if method in RULES:
            frozen = online = RULES[method](tail)
        else:
            learner, rng = LEARNERS[method](past), generator(seed, method)
            learner.play(past, rng)
            frozen, online = learner.play(tail, rng, learn=False), learner.play(tail, rng)
        energy_j, failed = charges(tail, frozen)
        measured.append(
            {
                "energy_j": energy_j.mean(),
                "exploring_energy_j": charges(tail, online)[0].mean(),
                "violation_rate": failed.mean(),
            }
        )
    return measured


def convergence(rates: Sequence[float], stops: Sequence[int], seed: int) -> dict[str, list[float]]:
    """Percent above the optimum on later slots, for learners frozen at each of `stops`."""
    problem = caching_problem(draw_cell(seed, stops[-1] + 2_000), CachingConstants())
    past, tail = problem[: stops[-1]], problem[stops[-1] :]
    optimum_j = charges(tail, RULES["exact"](tail))[0].mean()
    learners = {name: LEARNERS[name](past) for name in ("bla", "saq")}
    learners |= {f"saq, fixed rate {rate:g}": Saq(past, rate, averaging=False) for rate in rates}
    curves: dict[str, list[float]] = {name: [] for name in learners}
    for name, learner in learners.items():
        rng = generator(seed, name)
        for start, stop in zip([0, *stops], stops, strict=False):
            learner.play(past[start:stop], rng)
            energy_j = charges(tail, learner.play(tail, rng, learn=False))[0].mean()
            curves[name].append(100 * (energy_j / optimum_j - 1))
    return curves


def training(rate: float, goal: float, steps: int, seed: int) -> dict[str, Any]:
    """The paper's own experiment: an LSTM that predicts the level of a random walk."""
    truth = draw_series("walk", seed, 1_000).truth
    forecast, losses = forecast_by_bptt(
        truth,
        len(truth) - SHOWN_SLOTS,
        increments=False,
        steps=steps,
        rate=rate,
        goal=goal,
        seed=seed,
    )
    return {
        "losses": losses,
        "mse": np.square(forecast - truth)[-SHOWN_SLOTS:].mean(),
        "true": truth[-SHOWN_SLOTS:, 0],
        "predicted": forecast[-SHOWN_SLOTS:, 0],
    }


def forecast_errors(kind: Kind, slots: int, steps: int, seed: int) -> dict[str, float]:
    """Each forecast's squared error in the last fifth of a series, over last-value's."""
    truth, seen = draw_series(kind, seed, slots)
    split, increments = slots * 4 // 5, kind != "counts"
    by_bptt, _ = forecast_by_bptt(seen, split, increments=increments, steps=steps, seed=seed)
    forecasts = {
        "last value": last_value(seen),
        "smoothing": smoothing(seen, split),
        "LSTM, BPTT": by_bptt,
        "LSTM, RTRL": forecast_by_rtrl(seen, increments=increments, seed=seed),
        "LSTM, RTRL at 1/t": forecast_by_rtrl(seen, increments=increments, rate=None, seed=seed),
    }
    errors = {name: np.square(guess - truth)[split:].mean() for name, guess in forecasts.items()}
    return {name: error / errors["last value"] for name, error in errors.items()}
